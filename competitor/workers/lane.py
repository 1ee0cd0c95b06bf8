"""One lease, and the thread that talks to it. The thread decides nothing."""

import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from competitor.policy.ace import Ensemble
from competitor.rollout.bout import NOT_FINITE, NOT_FINITE_CAUSE
from competitor.rollout.messages import (
    OLDER_FARM,
    RAISED,
    SLICE_SECONDS,
    Chunk,
    Job,
    Request,
    Setup,
)
from competitor.rollout.opponents import SELF
from competitor.workers.link import Link
from envfarm.client.lease import LeasedEnv
from envfarm.errors import EnvfarmError, FarmDraining, FarmUnreachable, SimulatorFault

MOST_JOBS = 16  # that one lane has at a time
PACKET_BYTES = 260  # of TCP and IP, for a call, its reply and their acknowledgements
MOST_OPPONENTS = 32  # that its simulator keeps, which is more than a run has at a time


class Done(NamedTuple):
    lane: "Lane"
    job: Job
    chunks: list[Chunk]
    loss: Exception | None = None  # what ended the lease, and with it the lane's later jobs

    @property
    def fault(self) -> str:
        """What cut the episode short. A farm that takes a lease back cuts none."""
        if self.loss is None:
            return NOT_FINITE_CAUSE if self.chunks[-1].end == NOT_FINITE else ""
        if isinstance(self.loss, FarmDraining):
            return ""
        where = f" (on the farm at {self.lane.farm})" if self.simulator_failed else ""
        cause, newline, details = str(self.loss).partition("\n")
        return cause + where + newline + details

    @property
    def simulator_failed(self) -> bool:
        return isinstance(self.loss, SimulatorFault)

    def by_episode(self) -> Iterator["Done"]:
        """A job that has used its spares, as if it had been one job for each episode."""
        if self.job.herd:
            for chunk in self.chunks:
                start = None if chunk.spare is None else self.job.spares[chunk.spare]
                yield Done(self.lane, Job(self.job.policy, start, self.job.steps), [chunk])
            if self.loss:
                yield Done(self.lane, self.job, [], self.loss)
            return
        job, spares, first = self.job, iter(self.job.spares), 0
        for stop, chunk in enumerate(self.chunks[:-1], 1):
            if chunk.end:
                yield Done(self.lane, job, self.chunks[first:stop])
                job, first = replace(job, start=next(spares)), stop
        yield Done(self.lane, job, self.chunks[first:], self.loss)


class Lane:
    """Sends each job at once, so that the simulator has its next while a reply is on its way.

    A job that takes several calls must be the lane's only one: any that plays an episode out, and
    with `whole` every job, since where a call stops depends on the clock.
    """

    def __init__(
        self,
        env: LeasedEnv,
        setup: Setup,
        whole: bool,
        report: Callable[[Done], None],
        link: Link,
    ) -> None:
        self.address, self.farm, self.batch = env.address, env.farm, env.batch
        self.frame_limit = min(setup.frame_limit or math.inf, env.time_limit or math.inf)
        self._link, self._shelf, self._counted = link, link.shelf(env.address), env.traffic
        self.slice_seconds = SLICE_SECONDS
        self.jobs: deque[Job] = deque()  # not yet handed back; only the crew touches it
        self.heard = time.monotonic()
        self._env, self._frames, self._whole = env, setup.pipeline.skip + 1, whole
        self._setup: Setup | None = setup  # until it is sent
        self._report = report
        self._policy: Ensemble | None = None  # what the program on the farm has
        self._opponents: dict[str, None] = {}  # the keys of those that it has, last used last
        self._job_seconds = SLICE_SECONDS
        self._new: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._closed = False
        self._bell, self._button = (
            os.fdopen(fd, m, 0) for fd, m in zip(os.pipe(), ("rb", "wb"), strict=True)
        )
        self.thread = threading.Thread(target=self._work, daemon=True)
        self.thread.start()

    @property
    def depth(self) -> int:
        """How many jobs at a time keep the simulator busy."""
        return min(2 + int(self._env.round_trip / self._job_seconds + 0.5), MOST_JOBS)

    def submit(self, job: Job) -> None:
        self._new.put(job)
        with suppress(BrokenPipeError):  # the lease is lost, which has been reported
            self._button.write(b".")

    def close(self) -> None:
        self._closed = True
        if self.jobs:
            self._env.hang_up()
        self._button.close()

    def _work(self) -> None:
        sent: deque[tuple[Job, list[Chunk]]] = deque()
        with self._bell:
            try:
                while self._turn(sent):
                    pass
            except Exception as error:
                if sent and not self._closed:
                    self._report(Done(self, *sent[0], error))
        self._env.hang_up() if sent else self._env.rel()

    def _turn(self, sent: deque[tuple[Job, list[Chunk]]]) -> bool:
        left = self.heard + self._env.patience(self._frames) - time.monotonic()
        if sent and (left <= 0 or self._env.answers(left, unless=self._bell)):
            self._receive(sent, max(left, 0))
        elif not sent or not self._new.empty():
            if not self._bell.read(1):
                return False
            if not sent:
                self.heard = time.monotonic()
            sent.append((job := self._new.get(), []))
            self._send(job)
        return not self._closed

    def _send(self, job: Job) -> None:
        if self._setup:
            if "shelf" not in self._env.abilities:
                raise EnvfarmError(OLDER_FARM)
            self._shelf.admit(self._env)
        changes: dict[str, Any] = {
            "setup": self._setup,
            "new_policy": job.policy is not self._policy,
            **self._introduce(job),
        }
        self._setup, self._policy = None, job.policy
        self._call(
            job,
            0,
            policy=job.policy,
            start=job.start,
            carry_on=job.carry_on,
            spares=job.spares,
            herd=job.herd,
            **changes,
        )

    def _introduce(self, job: Job) -> dict[str, Any]:
        starts = filter(None, (job.start, *job.spares))
        wanted = {one.key: one for start in starts for one in start.cast if one and one is not SELF}
        new = tuple(one for key, one in wanted.items() if key not in self._opponents)
        known = [*(key for key in self._opponents if key not in wanted), *wanted]
        self._opponents = dict.fromkeys(known[-MOST_OPPONENTS:])
        return {"opponents": new, "forget": tuple(known[:-MOST_OPPONENTS])}

    def _call(self, job: Job, done: int, **changes: Any) -> None:
        steps = (job.steps or 2**31) - done
        request = Request(steps, job.steps is not None, self.slice_seconds, **changes)
        sends = request.new_policy and job.policy
        keys = self._shelf.keys(sends.members) if sends else None
        self._env.start("rollout", request.to_data(), self._frames, keys)

    def _receive(self, sent: deque[tuple[Job, list[Chunk]]], seconds: float) -> None:
        job, chunks = sent[0]
        new = [Chunk.from_data(data) for data in self._env.finish(self._frames, seconds)]
        self._link.talk += self._env.traffic - self._counted + PACKET_BYTES
        self._counted = self._env.traffic
        self.heard, chunk = time.monotonic(), new[-1]
        self._job_seconds += (sum(sum(c.seconds.values()) for c in new) - self._job_seconds) / 4
        if chunks and not job.steps and "log" not in chunk.notes:  # only its time is kept
            for name, spent in chunks.pop().seconds.items():
                chunk.seconds[name] += spent
        chunks += new
        done = sum(len(chunk.rewards) for chunk in chunks)
        unfinished = not (chunk.end or job.herd) and (
            not job.steps or (self._whole and done < job.steps)
        )
        if unfinished or (chunk.end == RAISED and len(sent) == 1):
            self._call(job, done)
        elif chunk.end != RAISED:  # or else the next reply says why
            self._report(Done(self, *sent.popleft()))


def is_a_loss(error: Exception) -> bool:
    """Whether another lease may do better."""
    return isinstance(error, SimulatorFault | FarmUnreachable)
