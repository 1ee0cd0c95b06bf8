"""What a new run's settings come to on its env: the pipeline, and the mirror."""
