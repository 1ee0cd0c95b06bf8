"""Whether a memory fits in this machine. Its pages are claimed only as it fills, days later."""

from contextlib import suppress
from pathlib import Path

import psutil

from competitor.errors import SettingsError

SHARE = 0.9  # of what is free, which leaves some for simulators and saves


def check(capacity: int, to_fill: int, row_bytes: int) -> None:
    """`to_fill` is the most rows that the run can write."""
    total, free = _memory()
    if capacity * row_bytes > total or min(capacity, to_fill) * row_bytes > free * SHARE:
        raise too_large(capacity, row_bytes)


def too_large(capacity: int, row_bytes: int) -> SettingsError:
    free = _memory()[1]
    fits = int(free * SHARE / row_bytes)
    fits -= fits % 10 ** max(len(str(fits)) - 2, 0)
    return SettingsError(
        f"A memory of {capacity} frames takes {capacity * row_bytes / 1e9:.1f} GB, and does not "
        f"fit in this machine, which has {free / 1e9:.1f} GB free. --memory-size {fits} would fit."
    )


def _memory() -> tuple[int, int]:
    """Bytes in all, and bytes free. A container or a scheduler's job may allow fewer."""
    memory = psutil.virtual_memory()
    limit = min(_group_limits(), default=memory.total)
    return min(memory.total, limit), min(memory.available, limit)


def _group_limits(root: Path = Path("/")) -> list[int]:
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
            inner = Path(group.lstrip("/"))
            for folder in (inner, *inner.parents):
                with suppress(OSError, ValueError):
                    limits.append(
                        int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())
                    )
    return limits
