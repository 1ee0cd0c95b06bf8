"""Leased simulators at work. Threads only wait on the network; the caller decides everything."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from competitor.errors import CompetitorError
from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import Pipeline
from competitor.tasks.fit import check_fit
from competitor.training.rollout import Chunk, Start
from envfarm.errors import EnvfarmError, FarmUnreachable, SimulatorFault
from envfarm.farmer import Full
from envfarm.lease import LeasedEnv

RETRY_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Job:
    policy: Ensemble | None  # None acts at random
    start: Start | None  # None carries on the lane's episode
    steps: int | None  # record up to this many; None plays the episode out, and records nothing


class Lane:
    """One lease and the thread that talks to it. It replaces a lease that it loses."""

    def __init__(self, crew: "Crew", env: LeasedEnv | None) -> None:
        self.env = env
        self.trouble = ""  # why it has no lease
        self._crew = crew
        self._jobs: queue.SimpleQueue[tuple[Job, Future[Any]] | None] = queue.SimpleQueue()
        self._sent: dict[str, Any] = {}  # what the program on the farm already has
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, job: Job) -> "Future[tuple[list[Chunk], str]]":
        future: Future[Any] = Future()
        self._jobs.put((job, future))
        return future

    def close(self, busy: bool) -> None:
        self._jobs.put(None)
        if env := self.env:
            env.hang_up() if busy else env.rel()

    def _work(self) -> None:
        while not self._crew.closed.is_set():
            if self.env is None:
                self._lease()
            elif order := self._jobs.get():
                job, future = order
                try:
                    future.set_result(self._run(self.env, job))
                except Exception as error:
                    future.set_exception(error)
        if self.env:
            self.env.rel()

    def _lease(self) -> None:
        try:
            if env := self._crew.acquire():
                try:
                    check_fit(self._crew.pipeline, env.example_observation, env.action_space)
                except CompetitorError:
                    env.rel()
                    raise
                self._sent, self.trouble, self.env = {}, "", env
                return
            self.trouble = str(env)
        except (EnvfarmError, CompetitorError) as error:
            self.trouble = str(error)
        self._crew.closed.wait(RETRY_SECONDS)

    def _run(self, env: LeasedEnv, job: Job) -> tuple[list[Chunk], str]:
        crew = self._crew
        request: dict[str, Any] = {"start": asdict(job.start)} if job.start else {}
        if not self._sent:
            request |= {"stages": crew.pipeline.to_data(), "frame_limit": crew.frame_limit}
        if self._sent.get("policy", ...) is not job.policy:
            request["policy"] = job.policy and job.policy.to_data()
        self._sent = {"policy": job.policy}
        chunks: list[Chunk] = []
        left = job.steps or 2**31
        while True:
            request |= {"steps": left, "record": job.steps is not None}
            try:
                chunk = Chunk(**env.run("rollout", request, crew.pipeline.skip + 1))
            except (SimulatorFault, FarmUnreachable) as fault:
                self.env = None
                return chunks, f"{fault} (on the farm at {env.farm})"
            chunks = [*chunks, chunk] if job.steps else [chunk]
            left -= len(chunk.rewards)
            # Where a call stops depends on the clock, so in order a job is always done whole.
            if chunk.end or not left or (job.steps and not crew.in_order):
                return chunks, ""
            request = {}


class Done(NamedTuple):
    lane: Lane
    job: Job
    chunks: list[Chunk]
    fault: str  # what ended the lease, if anything did


class Crew:
    """Up to `size` lanes, each with one job at a time.

    With `in_order`, jobs are handed back one by one in the order they were given, so that nothing
    the caller sees depends on which simulator was quicker.
    """

    def __init__(
        self,
        envs: list[LeasedEnv],
        size: int,
        acquire: Callable[[], LeasedEnv | Full],
        pipeline: Pipeline,
        frame_limit: int | None,
        in_order: bool = False,
    ) -> None:
        self.acquire = acquire
        self.pipeline = pipeline
        self.frame_limit = frame_limit
        self.in_order = in_order
        self.closed = threading.Event()
        self._busy: dict[Lane, tuple[Job, Future[Any]]] = {}
        self.lanes = [Lane(self, env) for env in [*envs, *[None] * (size - len(envs))]]

    @property
    def free(self) -> list[Lane]:
        return [lane for lane in self.lanes if lane not in self._busy and lane.env]

    @property
    def steps_in_flight(self) -> int:
        return sum(job.steps or 0 for job, _ in self._busy.values())

    @property
    def trouble(self) -> str:
        """Why there is no simulator at all, once every lane has tried for one."""
        troubles = [lane.trouble for lane in self.lanes]
        return troubles[0] if all(troubles) else ""

    def submit(self, lane: Lane, job: Job) -> None:
        self._busy[lane] = job, lane.submit(job)

    def finished(self, seconds: float) -> list[Done]:
        """Jobs that are done, waiting up to `seconds` for the first."""
        lanes = list(self._busy)[: 1 if self.in_order else None]
        if not lanes:
            self.closed.wait(seconds)
        elif seconds:
            wait([self._busy[lane][1] for lane in lanes], seconds, FIRST_COMPLETED)
        done = []
        for lane in lanes:
            job, future = self._busy[lane]
            if future.done():
                del self._busy[lane]
                done.append(Done(lane, job, *future.result()))
        return done

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        for lane in self.lanes:
            lane.close(busy=lane in self._busy)
