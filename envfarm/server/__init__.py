"""A farm: its pool of slots, and the worker process in each."""
