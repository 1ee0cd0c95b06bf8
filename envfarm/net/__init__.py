"""What travels between machines, and how: addresses, keys, the wire format, transport."""
