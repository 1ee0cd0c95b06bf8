"""A local grader, which speaks osim-rl's HTTP and Redis protocols."""
