"""Leased simulators at work. Threads only wait on the network; the caller decides everything."""

import queue
import time
from collections import deque
from contextlib import suppress
from typing import Self

from competitor.rollout.messages import OLDER_FARM, SLICE_SECONDS, Job, Setup
from competitor.workers.lane import Done, Lane, is_a_loss
from competitor.workers.leases import Leases
from competitor.workers.recruiter import Recruiter
from envfarm.client.lease import LeasedEnv
from envfarm.errors import EnvfarmError

CALLS_A_SECOND = 256  # a larger crew gets longer slices, so that the trainer has about this many
OVERDUE_SECONDS = 3.0  # after which others are given a silent lane's steps


class Crew:
    """Up to `size` lanes. One that loses its lease is dropped, and others join as farms allow.

    With `in_order`, jobs are handed back one by one in the order they were given, so that nothing
    the caller sees depends on which simulator was quicker.
    """

    def __init__(
        self,
        envs: list[LeasedEnv],
        size: int,
        leases: Leases,
        setup: Setup,
        in_order: bool = False,
    ) -> None:
        self.in_order = in_order
        self._setup = setup
        self._events: queue.SimpleQueue[Done | LeasedEnv] = queue.SimpleQueue()
        self._order: deque[Lane] = deque()
        self._early: dict[Lane, Done] = {}
        leases.require(setup.pipeline, envs)
        self.lanes = [self._lane(env) for env in envs]
        self.recruiter = Recruiter(leases, size, [env.address for env in envs], self._events.put)

    @property
    def free(self) -> list[Lane]:
        return [lane for lane in self.lanes if not lane.jobs]

    def openings(self) -> list[Lane]:
        """Lanes that are collecting, once for each further job that they have room for."""
        lanes = [] if self.in_order else [n for n in self.lanes if n.jobs and n.jobs[0].steps]
        places = [
            (k, n) for n in lanes for k in range(len(n.jobs), n.depth) if not self.is_leaving(n)
        ]
        return [lane for _, lane in sorted(places, key=lambda place: place[0])]

    @property
    def steps_in_flight(self) -> int:
        since = float("-inf") if self.in_order else time.monotonic() - OVERDUE_SECONDS
        return sum(job.steps or 0 for n in self.lanes if n.heard > since for job in n.jobs)

    @property
    def trouble(self) -> str:
        """Why there is no simulator at all, once every farm has been tried."""
        return "" if self.lanes else self.recruiter.trouble

    def submit(self, lane: Lane, job: Job) -> None:
        if not lane.jobs:
            lane.heard = time.monotonic()
        lane.slice_seconds = min(max(len(self.lanes) / CALLS_A_SECOND, SLICE_SECONDS), 1)
        lane.jobs.append(job)
        if self.in_order:
            self._order.append(lane)
        lane.submit(job)

    def is_leaving(self, lane: Lane) -> bool:
        return self.recruiter.has_too_many(lane.address)

    def dismiss(self, lane: Lane) -> None:
        lane.close()
        self.lanes.remove(lane)
        self.recruiter.lost(lane.address)

    def finished(self, seconds: float) -> list[Done]:
        """Jobs that are done, waiting up to `seconds` for the first."""
        done = []
        with suppress(queue.Empty):
            if self._order and self._order[0] in self._early:
                seconds = 0
            while True:
                event, seconds = self._events.get(seconds > 0, seconds), 0
                if isinstance(event, LeasedEnv):
                    self.lanes.append(self._lane(event))
                elif self.in_order:
                    self._early[event.lane] = event
                else:
                    done.append(event)
        if self._order and self._order[0] in self._early:
            done.append(self._early.pop(self._order.popleft()))
        for lane, _, _, loss in done:
            if loss and not is_a_loss(loss):
                if isinstance(loss, EnvfarmError) and OLDER_FARM in str(loss):
                    raise EnvfarmError(f"{lane.address}: {loss}")
                raise loss
            self.dismiss(lane) if loss else lane.jobs.popleft()
        return done

    def _lane(self, env: LeasedEnv) -> Lane:
        return Lane(env, self._setup, self.in_order, self._events.put)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.recruiter.close()
        for lane in self.lanes:
            lane.close()
        deadline = time.monotonic() + 1  # for the farms to confirm that the slots are free
        for lane in self.lanes:
            lane.thread.join(max(deadline - time.monotonic(), 0))
