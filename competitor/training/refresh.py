"""Decides when the simulators get a newer policy."""

from competitor.learners.heads import Heads
from competitor.policy.ace import Ensemble
from competitor.workers.crew import Crew

LANE_STEPS = 10  # for each simulator, at least, between two policies
LINK_SHARE = 1.9  # all that crosses a network, as a multiple of the transitions' own size
# A young run changes fast, and an old policy costs it many steps. So it gets a small one whenever
# it has grown by YOUNG. For another it must grow by that one's share of LARGE_BYTES, or double.
YOUNG, SMALL_BYTES, LARGE_BYTES = 1 / 64, 2e5, 1e6


class Refresh:
    def __init__(self, heads: Heads, crew: Crew, remote: bool) -> None:
        self._heads, self._crew, self._remote = heads, crew, remote
        self._policies: dict[int, Ensemble] = {}
        self._at = self._size = 0
        self._first: int | None = None
        self._step_bytes = heads.memory.ring.transition_bytes

    def policy(self, head: int, step: int) -> Ensemble:
        if self._first is None:
            self._first = step
        if self._policies and self._is_due(step, step - self._first):
            self._policies = {}
        if not self._policies:
            self._at = step
        if head not in self._policies:
            self._policies[head] = policy = self._heads.policy(head)
            self._size = sum(array.nbytes for array in policy.members[0].arrays().values())
        return self._policies[head]

    def _is_due(self, step: int, collected: int) -> bool:
        crew, age = self._crew, step - self._at
        # The clock may not steer a reproducible run, and only replay makes up for an old policy.
        if crew.in_order or not self._heads.memory.replays:
            return True
        if age < LANE_STEPS * len(crew.lanes):
            return False
        growth = YOUNG if self._size <= SMALL_BYTES else min(self._size / LARGE_BYTES, 1)
        if not self._remote or age >= self._at * growth:
            return True
        return (
            crew.link.traffic + self._size * crew.farms <= LINK_SHARE * collected * self._step_bytes
        )
