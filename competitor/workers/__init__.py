"""The trainer's side of its leases."""
