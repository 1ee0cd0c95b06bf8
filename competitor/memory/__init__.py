"""Replay: writing, n-step returns, priorities, hindsight, mirroring and drawing."""
