"""Export, graders' protocols and local rehearsal."""
