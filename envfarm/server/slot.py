"""One place in a farm: a worker with its deadlines, replaced when it is worn."""

import select
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from envfarm import children
from envfarm.errors import EnvfarmError, FarmDraining, SimulatorFault
from envfarm.limits import START_SECONDS
from envfarm.net import fingerprint, wire
from envfarm.net.stream import Stream
from envfarm.server.process import FRAMES, GRACE_SECONDS, WorkerProcess, heartbeat_seconds
from envfarm.server.tally import Tally
from envfarm.server.wear import Wear

_HUNG_UP = getattr(select, "POLLRDHUP", 0)  # and not data, which may be the client's next call


@dataclass
class Terms:
    """What the slots of one pool share."""

    step_timeout: float
    verbose: bool = False
    wear: Wear = field(default_factory=Wear)
    programs: list[str] | None = None  # None allows all that are installed
    parcel: dict[str, bytes] = field(default_factory=dict)  # from an embedded farm's parent
    tally: Tally = field(default_factory=Tally)
    draining: bool = False


class Slot:
    """Starts building its env at once. After any fault, it is gone for good.

    `call` waits for one reply. To wait on several slots, `submit` to each, and `collect` from any
    that is readable or past its `deadline`.
    """

    def __init__(self, env_id: str, args: dict[str, Any], terms: Terms) -> None:
        self.env_id = env_id
        self.key = fingerprint.key_of(env_id, args)
        self.alive = True
        self.fingerprint: fingerprint.Fingerprint = {}
        self._args = args
        self._terms = terms
        self._requests: list[bytes] = []  # the first is with the worker, and the last is awaited
        self._told_to_drain = False
        self._start(None)

    def fileno(self) -> int:
        return self.process.channel.fileno()

    def built(self, client: Stream | None = None) -> None:
        """Wait for the env, or raise why there is none."""
        wire.unwrap(self._await(client))

    def call(self, method: str, payload: bytes, client: Stream | None = None) -> bytes:
        """The reply, still encoded. If `client` hangs up, the wait is cut short."""
        self.submit(method, payload)
        return self._await(client)

    def submit(self, method: str, payload: bytes) -> None:
        if method == "overdue":  # on a direct line, so its time has passed already
            self._seconds, self.deadline = self._terms.step_timeout, 0.0
            return
        self._requests = [method.encode() + b" " + payload]
        if self._terms.draining and not self._told_to_drain:
            self._told_to_drain = True
            self._requests.insert(0, b"drain " + wire.encode({}))
        self._send(self._terms.step_timeout)

    def collect(self, readable: bool) -> bytes | None:
        """The reply, or None if it is still to come."""
        try:
            if not readable:
                raise TimeoutError
            message = self.process.channel.receive(self._seconds)
        except TimeoutError:
            return self._fail(
                f"The simulator did not answer within {self._seconds:g} s, and was killed. "
                "If it is only slow, raise --step-timeout."
            )
        except (EOFError, OSError):
            return self._fail(self.process.cause_of_death())
        if frames := FRAMES.unpack_from(message)[0]:
            self._terms.tally.stepped(frames)
        reply = message[FRAMES.size :]
        if reply == wire.HEARTBEAT:
            self._allow(self._seconds)
            return None
        if reply.startswith(wire.RETIRING):
            return self._renew(reply[1:])
        request = self._requests.pop(0)
        if request.startswith(b"build "):
            reply = self._adopt(reply)
        if reply.startswith(wire.FAULT):
            self._terms.tally.faulted(wire.decode(reply[1:])[1])
            self.kill()
        if self._requests and self.alive:
            self._send(self._terms.step_timeout)
            return None
        return reply

    def _await(self, client: Stream | None) -> bytes:
        watched: dict[Any, int] = {self: select.POLLIN} | ({client: _HUNG_UP} if client else {})
        give_up = float("inf")
        while True:
            ready = children.ready(watched, min(self.deadline, give_up) - time.monotonic())
            if self not in ready and client in ready:
                del watched[client]
                give_up = time.monotonic() + GRACE_SECONDS
            elif time.monotonic() >= give_up:
                self.kill()
                return wire.failure(EnvfarmError("The client hung up."))
            elif (reply := self.collect(self in ready)) is not None:
                return reply

    def _start(self, legacy: Any) -> None:
        terms = self._terms
        self.process = WorkerProcess(terms.verbose)
        orders = {
            "env_id": self.env_id,
            "args": self._args,
            "step_timeout": terms.step_timeout,
            "limits": asdict(terms.wear),
            "programs": terms.programs,
            "legacy": legacy,
            "parcel": terms.parcel,
        }
        self._requests.insert(0, b"build " + wire.encode(orders))
        self._send(max(START_SECONDS, terms.step_timeout))

    def _renew(self, legacy: bytes) -> bytes | None:
        self.process.hang_up()
        self.process.kill(GRACE_SECONDS)
        if self._terms.draining or not self.alive:
            self.alive = False
            return wire.failure(FarmDraining("The farm is stopping. Lease from another."))
        self._terms.tally.recycled()
        if self._requests[0].startswith(b"begin "):  # a new lease, which expects nothing yet
            self.fingerprint = {}
        self._start(wire.decode(legacy))
        return None

    def _adopt(self, reply: bytes) -> bytes:
        """Take the answer to `build`. A lease never changes its env halfway."""
        if not reply.startswith(wire.RESULT):
            self.kill()
            if self.fingerprint:
                cause = wire.decode(reply[1:])[1]
                return wire.failure(SimulatorFault(f"The simulator did not start again. {cause}"))
            return reply
        before, self.fingerprint = self.fingerprint, wire.unwrap(reply)
        if before and (changed := fingerprint.differences(before, self.fingerprint)):
            cause = f"The env changed on the farm during this lease: {', '.join(changed)}."
            return wire.failure(SimulatorFault(cause))
        return reply

    def _send(self, seconds: float) -> None:
        self._allow(seconds)
        try:
            self.process.channel.send(self._requests[0], seconds)
        except (EOFError, OSError):
            self.process.hang_up()  # `collect` finds it closed, and says why

    def _allow(self, seconds: float) -> None:
        self._seconds = seconds
        # A frame may begin just before the next heartbeat would be due.
        self.deadline = time.monotonic() + seconds + heartbeat_seconds(self._terms.step_timeout)

    def _fail(self, cause: str) -> bytes:
        self.kill()
        self._terms.tally.faulted(cause)
        return wire.failure(SimulatorFault(cause))

    def kill(self, grace: float = 0) -> None:
        self.alive = False
        self.process.kill(grace)
