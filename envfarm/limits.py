"""A farm's defaults and limits, where `--help` can read them without importing the farm."""

import os
import resource
from contextlib import suppress

STEP_TIMEOUT = 60.0  # seconds for one simulator frame or reset
LEASE_TIMEOUT = 3600.0  # seconds that a lease may sit idle
START_SECONDS = 120.0  # to import and build a simulator, unless the step timeout is longer
ACQUIRE_SECONDS = START_SECONDS * 5
LINK_SECONDS = 30  # of silence from the other machine, after which a connection is lost
DRAIN_SECONDS = 60.0  # for episodes to end, when a farm is stopped
MAX_TIMEOUT = 86_400.0
MAX_CAPACITY = 512
MAX_WORKERS = 4096  # of one run, on all of its farms
MAX_COPIES = 64  # of an env in one worker
MAX_WRAPPERS = 32


def cores() -> int:
    """The cores that this process may use, which under a scheduler are not all there are."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def allow_many_files() -> None:
    """Each simulator takes a few descriptors, and the usual limit of 1,024 is only a default."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := 16_384 if hard < 0 else min(hard, 16_384)):
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
