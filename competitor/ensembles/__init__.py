"""Makes one agent of several, outside any run."""
