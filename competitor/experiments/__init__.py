"""Many runs: groups of seeds, sweeps, and comparisons between them."""
