"""The one loop, and what orders it: the start, the pace, the stages and the stop."""
