"""Numbered leases on several farms, which share one connection to each.

Calls that are awaited together go straight to workers on this machine, over a `Line`.
"""

import ipaddress
import select
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from envfarm import children
from envfarm.client.lease import patience
from envfarm.errors import (
    EnvfarmError,
    FarmDraining,
    FarmUnreachable,
    Mismatch,
    NeverStarts,
    SimulatorFault,
)
from envfarm.limits import ACQUIRE_SECONDS
from envfarm.net import wire
from envfarm.net.address import Address
from envfarm.net.fingerprint import Fingerprint
from envfarm.net.line import METHODS, Line, dial
from envfarm.net.transport import HANDSHAKE_SECONDS, Connection

_POLL_SECONDS = 0.2
# This often, calls go through the farm after all: it counts their frames, sees that the lease is
# in use, and can say that it is stopping.
_REPORT_SECONDS = 0.5

Call = tuple[str, dict[str, Any]]  # a worker's method, and its arguments


class _Post:
    """The members at one farm."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.address = connection.address
        self.members: set[int] = set()
        self.busy: set[int] = set()
        self.unanswered = 0  # batches
        self.patience = self.deadline = self.asked = 0.0
        self.near = ipaddress.ip_address(connection.stream.sock.getpeername()[0]).is_loopback
        self.line_seconds = 0.0  # for a call on a line

    @property
    def slots(self) -> int:
        return len(self.members)


class Lessor(Protocol):
    """What a squad needs of the `Farmer`, which makes vector envs and so lies above them."""

    def request(self, env_id: str | None, args: Mapping[str, Any] | None) -> dict[str, Any]: ...

    def plan(self, count: int) -> list[Address]: ...

    def connect(self, farm: Address) -> Connection: ...

    def accept(self, holder: Any, request: dict[str, Any], found: Fingerprint) -> None: ...


class Squad:
    """A member that is lost answers with the error, and stays empty until it is `fill`ed."""

    def __init__(self, farmer: Lessor, request: dict[str, Any], frames: int) -> None:
        self.description: dict[str, Any] = {}
        self._farmer = farmer
        self._request = request
        self._frames = frames
        self._posts: dict[Address, _Post] = {}
        self._homes: dict[int, _Post] = {}
        self._losses: dict[int, EnvfarmError] = {}
        self._replies: dict[int, Any] = {}
        self._lines: dict[int, Line] = {}
        self._direct: dict[int, list[Any]] = {}  # the calls that are under way on those
        self._sent = 0.0  # when they were

    def fill(self, numbers: Iterable[int], seconds: float) -> None:
        """Lease an env for each of these that has none, waiting up to `seconds` for slots."""
        deadline = time.monotonic() + seconds
        numbers = list(numbers)
        while empty := [number for number in numbers if number not in self._homes]:
            held = len(self._homes)
            trouble: EnvfarmError = EnvfarmError(
                f"The farms lack {len(empty)} of the slots that the vector env needs. "
                "Ask for fewer, add a farm, or pass `timeout=` to wait."
            )
            try:
                plan = self._farmer.plan(len(empty))
            except FarmUnreachable as error:
                plan, trouble = [], error
            for farm in dict.fromkeys(plan):
                try:
                    self._enlist(farm, [n for n, f in zip(empty, plan, strict=False) if f == farm])
                except (SimulatorFault, FarmUnreachable) as error:
                    if isinstance(error, Mismatch | NeverStarts) and not self._losses:
                        raise
                    trouble = error
            if len(self._homes) <= held:
                if time.monotonic() >= deadline:
                    raise trouble
                time.sleep(_POLL_SECONDS)

    def _enlist(self, farm: Address, numbers: list[int]) -> None:
        if farm not in self._posts:
            self._posts[farm] = _Post(self._farmer.connect(farm))
        post = self._posts[farm]
        try:
            post.connection.send("enlist", self._request | {"members": numbers}, ACQUIRE_SECONDS)
            while post.unanswered:  # which end at once, now that we have more to say
                self._receive(post)
            replies = post.connection.receive(ACQUIRE_SECONDS)
            failures = []
            for number, reply in zip(numbers, replies, strict=True):
                try:
                    description = wire.unwrap(reply)
                except EnvfarmError as error:
                    failures.append(error)
                    continue
                if description:
                    self._farmer.accept(post, self._request, description["fingerprint"])
                    self.description = self.description or description
                    post.patience = patience(description["step_timeout"], self._frames + 1, True)
                    post.near &= "line" in description.get("abilities", ())
                    post.line_seconds = description["step_timeout"] * (self._frames + 1)
                    post.members.add(number)
                    self._homes[number] = post
        except FarmUnreachable as error:
            self._lose(post, error)
            raise
        if failures:
            raise failures[0]

    def start(self, calls: dict[int, Call], together: bool) -> None:
        """One message to each farm. With `together`, it answers once, when all are done."""
        with self._in_step():
            self._start(calls, together)

    @contextmanager
    def _in_step(self) -> Iterator[None]:
        """After Ctrl-C, a late reply on a line must not answer the next call."""
        try:
            yield
        except BaseException:
            for post in {self._homes[number] for number in self._direct}:
                self._lose(post, FarmUnreachable("A call to the vector env was interrupted."))
            raise

    def _start(self, calls: dict[int, Call], together: bool) -> None:
        near = [post for post in self._posts.values() if post.near and together]
        now, direct = time.monotonic(), set()
        for post in near:
            if now < post.asked + _REPORT_SECONDS:
                direct.add(post)
            elif not (post.busy or post.unanswered or self._direct):
                self._connect(post, list(post.members & calls.keys() - self._lines.keys()))
        others = {}
        for number, (method, arguments) in calls.items():
            call = [method, wire.encode(arguments)]
            line = self._lines.get(number) if self._homes.get(number) in direct else None
            if line and method in METHODS:
                self._direct[number], self._sent = call, now
                with suppress(OSError):  # which reading it will show
                    line.send(b"%s %s" % (method.encode(), call[1]))
            else:
                others[number] = call
        self._post(others, together)

    def _post(self, calls: dict[int, Any], together: bool) -> None:
        batches: dict[_Post, dict[int, Any]] = {}
        for number, call in calls.items():
            if post := self._homes.get(number):
                batches.setdefault(post, {})[number] = call
            else:
                self._replies[number] = self._losses[number]
        for post, batch in batches.items():
            post.busy.update(batch)
            self._ask(post, batch, len(post.busy) if together else 1)

    def _connect(self, post: _Post, numbers: list[int]) -> None:
        if not numbers:
            return
        lines = {}
        for number, (name, secret) in self._ask_each(post, "listen", numbers).items():
            if line := dial(name, secret, post.line_seconds):
                lines[number] = line
        admitted = self._ask_each(post, "admit", numbers)
        self._lines |= {number: line for number, line in lines.items() if admitted.get(number)}
        post.near = bool(lines) or not admitted  # or else it is behind a tunnel

    def _ask_each(self, post: _Post, method: str, numbers: list[int]) -> dict[int, Any]:
        """The values of those that give one. A member's loss shows at its next call."""
        self._post({number: [method, wire.encode({})] for number in numbers}, together=True)
        try:
            while post.busy:
                self._receive(post)
        except FarmUnreachable as error:
            self._lose(post, error)
        replies = {number: self._replies.pop(number) for number in numbers}
        return {n: reply for n, reply in replies.items() if not isinstance(reply, EnvfarmError)}

    def _hear_lines(self) -> None:
        """A worker that has failed or is worn closes its line, and tells the farm why."""
        while self._direct:
            number, call = next(iter(self._direct.items()))
            try:
                left = self._sent + self._homes[number].line_seconds - time.monotonic()
                self._replies[number] = wire.unwrap(self._lines[number].receive(left))
            except EnvfarmError as error:
                self._replies[number] = error
            except OSError as error:
                self._lines.pop(number).close()
                overdue = isinstance(error, TimeoutError)
                self._post({number: ["overdue", b""] if overdue else call}, together=False)
            self._direct.pop(number, None)

    def wait(self) -> dict[int, Any]:
        """The values, or the errors, of one or more of the calls that were started."""
        with self._in_step():
            self._hear_lines()
        while not self._replies:
            posts = [post for post in self._posts.values() if post.busy]
            if idle := [post for post in posts if not post.unanswered]:
                self._ask(idle[0], {}, 1)
                continue
            streams = {post.connection.stream: post for post in posts}
            ready = [stream for stream in streams if stream.pending] or children.ready(
                dict.fromkeys(streams, select.POLLIN),
                min(post.deadline for post in posts) - time.monotonic(),
            )
            for stream, post in streams.items():
                if stream in ready or post.deadline <= time.monotonic():
                    try:
                        self._receive(post, None if stream in ready else 0)
                    except FarmUnreachable as error:
                        self._lose(post, error)
        replies, self._replies = self._replies, {}
        return replies

    def _ask(self, post: _Post, batch: dict[int, Any], wanted: int) -> None:
        try:
            post.connection.send("batch", [batch, wanted], post.patience)
        except FarmUnreachable as error:
            self._lose(post, error)
        post.unanswered += 1
        post.asked = time.monotonic()
        post.deadline = post.asked + post.patience

    def _receive(self, post: _Post, seconds: float | None = None) -> None:
        post.unanswered -= 1
        replies = post.connection.receive(post.patience if seconds is None else seconds)
        for number, reply in replies.items():
            post.busy.remove(number)
            try:
                self._replies[number] = wire.unwrap(reply)
            except EnvfarmError as error:
                self._replies[number] = error
                if isinstance(error, SimulatorFault | FarmDraining):
                    post.members.remove(number)
                    self._vacate(number, error)

    def _vacate(self, number: int, error: EnvfarmError) -> None:
        del self._homes[number]
        self._losses[number] = error
        if line := self._lines.pop(number, None):
            line.close()
        if self._direct.pop(number, None):
            self._replies[number] = error

    def _lose(self, post: _Post, error: EnvfarmError) -> None:
        post.connection.close()
        del self._posts[post.address]
        for number in post.members:
            self._vacate(number, error)
        self._replies |= dict.fromkeys(post.busy, error)
        post.members, post.busy = set(), set()

    def close(self) -> None:
        for post in list(self._posts.values()):
            with suppress(EnvfarmError):  # so that the slots are free by the time we return
                post.connection.send("release", None, HANDSHAKE_SECONDS)
                for _ in range(post.unanswered + 1):
                    post.connection.receive(HANDSHAKE_SECONDS)
            self._lose(post, EnvfarmError("The vector env is closed."))
