"""From an id to a tidy env, and the stages that any env is seen through."""
