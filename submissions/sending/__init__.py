"""Checks an agent, sends it to a competition, and keeps the record."""
