"""Numbered leases on several farms, which share one connection to each."""

import select
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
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
from envfarm.net.transport import HANDSHAKE_SECONDS, Connection

_POLL_SECONDS = 0.2

Call = tuple[str, dict[str, Any]]  # a worker's method, and its arguments


class _Post:
    """The members at one farm."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.address = connection.address
        self.members: set[int] = set()
        self.busy: set[int] = set()
        self.unanswered = 0  # batches
        self.patience = self.deadline = 0.0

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
                    post.members.add(number)
                    self._homes[number] = post
        except FarmUnreachable as error:
            self._lose(post, error)
            raise
        if failures:
            raise failures[0]

    def start(self, calls: dict[int, Call], together: bool) -> None:
        """One message to each farm. With `together`, it answers once, when all are done."""
        batches: dict[_Post, dict[int, Any]] = {}
        for number, (method, arguments) in calls.items():
            if post := self._homes.get(number):
                batches.setdefault(post, {})[number] = [method, wire.encode(arguments)]
            else:
                self._replies[number] = self._losses[number]
        for post, batch in batches.items():
            post.busy.update(batch)
            self._ask(post, batch, len(post.busy) if together else 1)

    def wait(self) -> dict[int, Any]:
        """The values, or the errors, of one or more of the calls that were started."""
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
        post.deadline = time.monotonic() + post.patience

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
                    del self._homes[number]
                    self._losses[number] = error

    def _lose(self, post: _Post, error: EnvfarmError) -> None:
        post.connection.close()
        del self._posts[post.address]
        for number in post.members:
            del self._homes[number]
            self._losses[number] = error
        self._replies |= dict.fromkeys(post.busy, error)
        post.members, post.busy = set(), set()

    def close(self) -> None:
        for post in list(self._posts.values()):
            with suppress(EnvfarmError):  # so that the slots are free by the time we return
                post.connection.send("release", None, HANDSHAKE_SECONDS)
                for _ in range(post.unanswered + 1):
                    post.connection.receive(HANDSHAKE_SECONDS)
            self._lose(post, EnvfarmError("The vector env is closed."))
