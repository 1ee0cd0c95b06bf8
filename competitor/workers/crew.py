"""Leased simulators at work. Threads only wait on the network; the caller decides everything."""

import queue
import time
from collections import Counter, deque
from contextlib import suppress
from typing import Self

from competitor.rollout.messages import OLDER_FARM, SLICE_SECONDS, Job, Setup
from competitor.workers.lane import Done, Lane, is_a_loss
from competitor.workers.leases import Leases
from competitor.workers.link import Link
from competitor.workers.recruiter import Recruiter
from envfarm.client.lease import LeasedEnv
from envfarm.errors import EnvfarmError
from envfarm.net.address import Address

CALLS_A_SECOND = 400  # a larger crew gets longer slices, so that the trainer has about this many
LONGEST_SLICE = 2.0
OVERDUE_SECONDS = 2.2  # beyond its slice, after which others are given a silent lane's steps
_COUNT_SECONDS = 0.25  # between looks for such lanes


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
        self.link = Link(lambda farm: leases.farmer.connect(farm))
        self.lanes: list[Lane] = []
        # With a thousand lanes, no turn of the loop may look at them all.
        self._roomy: dict[Lane, None] = {}  # those that could take a further job
        self._silent: set[Lane] = set()
        self._farms: Counter[Address] = Counter()
        self._promised, self._counted = 0, 0.0
        for env in envs:
            self._hire(env)
        self.recruiter = Recruiter(leases, size, [env.address for env in envs], self._events.put)

    @property
    def free(self) -> list[Lane]:
        return [lane for lane in self._roomy if not lane.jobs]

    @property
    def farms(self) -> int:
        return len(+self._farms)

    def openings(self) -> list[Lane]:
        """Lanes that are collecting, once for each further job that they have room for."""
        lanes = [] if self.in_order else [n for n in self._roomy if n.jobs and n.jobs[0].steps]
        places = [
            (k, n) for n in lanes for k in range(len(n.jobs), n.depth) if not self.is_leaving(n)
        ]
        return [lane for _, lane in sorted(places, key=lambda place: place[0])]

    @property
    def steps_in_flight(self) -> int:
        if not self.in_order and (now := time.monotonic()) > self._counted + _COUNT_SECONDS:
            since, self._counted = now - self._slice_seconds - OVERDUE_SECONDS, now
            self._silent = {lane for lane in self.lanes if lane.jobs and lane.heard < since}
        return self._promised - sum(job.steps or 0 for n in self._silent for job in n.jobs)

    @property
    def _slice_seconds(self) -> float:
        return min(max(len(self.lanes) / CALLS_A_SECOND, SLICE_SECONDS), LONGEST_SLICE)

    @property
    def trouble(self) -> str:
        """Why there is no simulator at all, once every farm has been tried."""
        return "" if self.lanes else self.recruiter.trouble

    def submit(self, lane: Lane, job: Job) -> None:
        if not lane.jobs:
            lane.heard = time.monotonic()
        lane.slice_seconds = self._slice_seconds
        lane.jobs.append(job)
        self._promised += job.steps or 0
        if len(lane.jobs) >= lane.depth or not job.steps or self.in_order:
            self._roomy.pop(lane, None)
        if self.in_order:
            self._order.append(lane)
        lane.submit(job)

    def is_leaving(self, lane: Lane) -> bool:
        return self.recruiter.has_too_many(lane.address)

    def dismiss(self, lane: Lane) -> None:
        lane.close()
        self.lanes.remove(lane)
        self._roomy.pop(lane, None)
        self._silent.discard(lane)
        self._farms[lane.address] -= 1
        self._promised -= sum(job.steps or 0 for job in lane.jobs)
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
                    self._hire(event)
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
            if loss:
                self.dismiss(lane)
            else:
                self._promised -= lane.jobs.popleft().steps or 0
                self._roomy[lane] = None
        return done

    def _hire(self, env: LeasedEnv) -> None:
        self.lanes.append(
            lane := Lane(env, self._setup, self.in_order, self._events.put, self.link)
        )
        self._roomy[lane] = None
        self._farms[lane.address] += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.recruiter.close()
        for lane in self.lanes:
            lane.close()
        self.link.close()
        deadline = time.monotonic() + 1  # for the farms to confirm that the slots are free
        for lane in self.lanes:
            lane.thread.join(max(deadline - time.monotonic(), 0))
