"""The learners. torch lives here; their settings do not import it."""
