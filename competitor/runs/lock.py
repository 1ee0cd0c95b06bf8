"""A run has one writer, which holds on to the folder itself and not to its name."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from competitor.errors import RunError

_REMEDIES = {
    "Make room": (errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
    "Allow writing there": (errno.EACCES, errno.EPERM, errno.EROFS),
    "Raise the limit on open files (ulimit -n)": (errno.EMFILE, errno.ENFILE),
}


class Lock:
    def __init__(self, path: Path, descriptor: int) -> None:
        self._given = path
        self.folder = Path(f"/proc/self/fd/{descriptor}")  # to write through, wherever it is moved

    @property
    def path(self) -> Path:
        """Where the folder lies now."""
        with suppress(OSError):
            if self._given.samefile(self.folder):
                return self._given
        return self.folder.readlink()

    @property
    def deleted(self) -> bool:
        return not self.path.exists()


@contextmanager
def lock(path: Path) -> Iterator[Lock]:
    """The system drops the lock of a trainer that dies."""
    with ExitStack() as held:
        try:
            path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_RDONLY)
            held.callback(os.close, descriptor)
            taken = Lock(path, descriptor)
            file = held.enter_context((taken.folder / "lock").open("a"))
        except OSError as error:
            raise RunError(
                f"Cannot write to {path}: {error.strerror}. {remedy(error)}, or use another folder."
            ) from None
        for _ in range(10):  # `is_locked` holds it too, for an instant
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.05)
        else:
            raise RunError(f"Another process is training {path}. Stop that one first.")
        (taken.folder / "live.json").unlink(missing_ok=True)
        yield taken


def is_locked(path: Path) -> bool:
    try:
        with (path / "lock").open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def remedy(error: OSError) -> str:
    """For a write that failed."""
    return next((fix for fix, codes in _REMEDIES.items() if error.errno in codes), "Mend that")
