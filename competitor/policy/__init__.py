"""What a trained agent is. NumPy only, so farms and submissions run it without torch."""
