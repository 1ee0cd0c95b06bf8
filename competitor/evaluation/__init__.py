"""Scores agents on whole episodes, in a run and outside one."""
