"""A farm's defaults and limits, where `--help` can read them without importing the farm."""

import os

STEP_TIMEOUT = 60.0  # seconds for one simulator frame or reset
LEASE_TIMEOUT = 3600.0  # seconds that a lease may sit idle
MAX_TIMEOUT = 86_400.0
MAX_CAPACITY = 512


def cores() -> int:
    """The cores that this process may use, which under a scheduler are not all there are."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
