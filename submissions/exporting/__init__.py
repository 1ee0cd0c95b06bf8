"""From an agent to files that a grader can run, checked against that agent."""
