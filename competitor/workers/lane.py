"""One lease, and the thread that talks to it. The thread decides nothing."""

import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from competitor.policy.ace import Ensemble
from competitor.rollout.program import RAISED, SLICE_SECONDS, Chunk, Start
from envfarm.client.lease import LeasedEnv
from envfarm.errors import FarmDraining, FarmUnreachable, SimulatorFault

MOST_JOBS = 16  # that one lane has at a time


@dataclass(frozen=True, eq=False)
class Job:
    policy: Ensemble | None  # None acts at random
    start: Start | None  # None carries on the lane's episode
    steps: int | None  # record up to this many; None plays the episode out, and records nothing
    carry_on: bool = False  # use `start` only if the job before has ended its episode


class Done(NamedTuple):
    lane: "Lane"
    job: Job
    chunks: list[Chunk]
    loss: Exception | None = None  # what ended the lease, and with it the lane's later jobs

    @property
    def fault(self) -> str:
        """A farm that takes a lease back between episodes has cut nothing."""
        if self.loss is None or isinstance(self.loss, FarmDraining):
            return ""
        where = f" (on the farm at {self.lane.farm})" if self.simulator_failed else ""
        return f"{self.loss}{where}"

    @property
    def simulator_failed(self) -> bool:
        return isinstance(self.loss, SimulatorFault)


class Lane:
    """Sends each job at once, so that the simulator has its next while a reply is on its way.

    A job that takes several calls must be the lane's only one: any that plays an episode out, and
    with `whole` every job, since where a call stops depends on the clock.
    """

    def __init__(
        self,
        env: LeasedEnv,
        setup: dict[str, Any],
        frames: int,
        whole: bool,
        report: Callable[[Done], None],
    ) -> None:
        self.address, self.farm = env.address, env.farm
        self.slice_seconds = SLICE_SECONDS
        self.jobs: deque[Job] = deque()  # not yet handed back; only the crew touches it
        self.heard = time.monotonic()
        self._env, self._setup, self._frames, self._whole = env, setup, frames, whole
        self._report = report
        self._policy: Ensemble | None = None  # what the program on the farm has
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
        request, self._setup = self._setup, {}
        if job.start:
            request = request | {"start": vars(job.start), "carry_on": job.carry_on}
        if job.policy is not self._policy:
            self._policy = job.policy
            request = request | {"policy": job.policy and job.policy.to_data()}
        self._call(request, job, 0)

    def _call(self, request: dict[str, Any], job: Job, done: int) -> None:
        steps = {"steps": (job.steps or 2**31) - done, "record": job.steps is not None}
        self._env.start("rollout", request | steps | {"seconds": self.slice_seconds}, self._frames)

    def _receive(self, sent: deque[tuple[Job, list[Chunk]]], seconds: float) -> None:
        job, chunks = sent[0]
        chunk = Chunk(**self._env.finish(self._frames, seconds))
        self.heard = time.monotonic()
        self._job_seconds += (sum(chunk.seconds.values()) - self._job_seconds) / 4
        if chunks and not job.steps:  # only its time is kept
            for name, spent in chunks.pop().seconds.items():
                chunk.seconds[name] += spent
        chunks.append(chunk)
        done = sum(len(chunk.rewards) for chunk in chunks)
        unfinished = not chunk.end and (not job.steps or (self._whole and done < job.steps))
        if unfinished or (chunk.end == RAISED and len(sent) == 1):
            self._call({}, job, done)
        elif chunk.end != RAISED:  # or else the next reply says why
            self._report(Done(self, *sent.popleft()))


def is_a_loss(error: Exception) -> bool:
    """Whether another lease may do better."""
    return isinstance(error, SimulatorFault | FarmUnreachable)
