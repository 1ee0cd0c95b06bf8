"""What winning entries used, each driven by settings. Only distillation needs torch."""
