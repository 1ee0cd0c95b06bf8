"""A worker's process, as its farm sees it: the channel, what it printed, and how it died."""

import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress

from envfarm import children

GRACE_SECONDS = 1.0  # for a call whose client has gone, and for a simulator to close
FRAMES = struct.Struct("<I")  # starts each message from a worker: the frames since its last
_TAIL_BYTES = 600


def heartbeat_seconds(step_timeout: float) -> float:
    return min(step_timeout / 10, 1.0)


class WorkerProcess:
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._tail = b""
        self._process, self.channel = children.start(
            "envfarm.server.worker", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
        )
        self.pid = self._process.pid
        self._killed = threading.Lock()  # a process id is not ours to signal a second time
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def cause_of_death(self) -> str:
        self.kill(GRACE_SECONDS)
        self._listener.join(GRACE_SECONDS)
        status = self._process.returncode or 0
        names = {-number: number.name for number in signal.Signals}
        cause = f"died of {names[status]}" if status in names else f"exited with status {status}"
        words = " ".join(self._tail.decode(errors="replace").split())
        return f"The simulator's process {cause}." + (f" Its last output: {words}" if words else "")

    def _listen(self) -> None:
        """Keep the end of what the simulator prints, for the report if it dies."""
        if output := self._process.stdout:
            with output:
                while data := output.read(1 << 16):
                    self._tail = (self._tail + data)[-_TAIL_BYTES:]
                    if self._verbose:
                        sys.stderr.buffer.write(data)
                        sys.stderr.flush()

    def hang_up(self) -> None:
        """Ask the worker to close its simulator and leave."""
        with suppress(OSError):
            self.channel.socket.shutdown(socket.SHUT_RDWR)

    def kill(self, grace: float = 0) -> None:
        if self._killed.acquire(blocking=False):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
            children.kill(self._process)
            self.channel.socket.close()
