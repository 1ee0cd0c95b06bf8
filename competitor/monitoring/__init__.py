"""The loop's events, and those that listen: tables, curves, progress and stop rules."""
