"""The tasks of the osim-rl competitions, on today's OpenSim."""
