"""Where torch computes, and with how many threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_lock = threading.Lock()
_found: list[int] = []  # the program's own count, once for each block that is under way


def exists(device: str) -> bool:
    return device != "cuda" or torch.cuda.is_available()


@contextmanager
def threads(count: int) -> Iterator[None]:
    """The program gets its own count back, even if its threads' blocks overlap."""
    with _lock:
        _found.append(_found[0] if _found else torch.get_num_threads())
        torch.set_num_threads(count)
    try:
        yield
    finally:
        with _lock:
            torch.set_num_threads(_found.pop())
