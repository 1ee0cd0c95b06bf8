"""Plays exported files in a process of their own, on leased simulators."""
