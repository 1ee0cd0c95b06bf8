"""The run folder: its record, its agents, its tables and its checkpoints."""
