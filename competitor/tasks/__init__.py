"""Simulators that we know, and their presets."""
