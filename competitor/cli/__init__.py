"""The `competitor` command: one thin file for each subcommand."""
