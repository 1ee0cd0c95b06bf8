"""The farm's handle on one worker process."""

import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from envfarm import children, wire
from envfarm.errors import SimulatorFault

START_SECONDS = 120.0  # to import and build a simulator, unless the step timeout is longer
GRACE_SECONDS = 1.0  # for a call whose client has gone, and for a simulator to close
_TAIL_BYTES = 600


class Slot:
    """Starts building its env at once. After any fault, the process is gone for good."""

    def __init__(
        self, env_id: str, args: dict[str, Any], step_timeout: float, verbose: bool
    ) -> None:
        self.key = self.key_of(env_id, args)
        self.alive = True
        self._step_timeout = step_timeout
        self._verbose = verbose
        self._tail = b""
        self._process, self._channel = children.start(
            "envfarm.worker", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        with suppress(EOFError):  # `built` reports the death
            build = b"build " + wire.encode({"env_id": env_id, "args": args})
            self._channel.send(build, START_SECONDS)

    @staticmethod
    def key_of(env_id: str, args: dict[str, Any]) -> bytes:
        return wire.encode([env_id, sorted(args.items())])

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def built(self, client: socket.socket | None = None) -> None:
        """Wait for the env, or raise why there is none."""
        try:
            wire.unwrap(self._exchange(None, max(START_SECONDS, self._step_timeout), client))
        except BaseException:
            self.kill()
            raise

    def call(self, method: str, payload: bytes, client: socket.socket | None = None) -> bytes:
        """The worker's reply, still encoded. If `client` hangs up, the wait is cut short."""
        return self._exchange(method.encode() + b" " + payload, self._step_timeout, client)

    def _exchange(
        self, request: bytes | None, seconds: float, client: socket.socket | None
    ) -> bytes:
        try:
            if request:
                self._channel.send(request, seconds)
            reply = self._await_reply(seconds, client)
        except TimeoutError:
            self.kill()
            raise SimulatorFault(
                f"The simulator did not answer within {seconds:g} s, and was killed. "
                "If it is only slow, raise --step-timeout."
            ) from None
        except (EOFError, OSError, ValueError):  # the last two if the farm closed it meanwhile
            raise SimulatorFault(self._cause_of_death()) from None
        if reply.startswith(wire.FAULT):
            self.kill()
        return reply

    def _await_reply(self, seconds: float, client: socket.socket | None) -> bytes:
        watched = [self._channel.socket, *([client] if client else [])]
        deadline, give_up = time.monotonic() + seconds, float("inf")
        while (left := min(deadline, give_up) - time.monotonic()) > 0:
            ready = children.readable(watched, left)
            if self._channel.socket in ready:
                if (reply := self._channel.receive(seconds)) != wire.HEARTBEAT:
                    return reply
                deadline = time.monotonic() + seconds
            elif ready:  # a client sends nothing during a call, so it has hung up
                watched.pop()
                give_up = time.monotonic() + GRACE_SECONDS
        raise TimeoutError

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        self.kill()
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
            self._channel.socket.shutdown(socket.SHUT_RDWR)

    def kill(self, grace: float = 0) -> None:
        if self.alive:
            self.alive = False
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
            children.kill(self._process)
            self._channel.socket.close()
