"""Starts farms on other machines, through ssh or Ray, and keeps them running."""
