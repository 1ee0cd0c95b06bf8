"""The other side: a farmer, its leases, and the vector env."""
