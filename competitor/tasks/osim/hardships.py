"""What a walker may face in training only, so that it cannot lean on one simulator's errors."""

import re

import numpy as np

from competitor.tasks.osim.engine import Engine
from competitor.tasks.osim.twin.simulation import Twin
from envfarm.errors import EnvfarmError

PUSH_INTERVAL = 25  # frames, on average
WEAKEST = 0.5  # of a muscle's strength
USUAL_JUMPS = 2  # of a force in one frame: off, and on again

_ROOT = "ground_pelvis"
_KNEES = ("joint_pos.knee_r[0]", "joint_pos.knee_l[0]")


class Hardships:
    """Draws from a stream of its own, so that a seed keeps its obstacles and targets.

    Nothing here favours a side, so mirroring stays true.
    """

    def __init__(
        self,
        engine: Engine,
        push: float,
        vary_strength: float,
        knee_penalty: float,
        chatter_penalty: float,
    ) -> None:
        if chatter_penalty and not isinstance(engine, Twin):
            raise EnvfarmError(
                "OpenSim does not count the jumps that chatter_penalty is for. Set it to 0, or use "
                "`--env-arg engine=twin`."
            )
        self._engine, self._chatter_penalty = engine, chatter_penalty
        self._push, self._spread, self._knee_penalty = push, vary_strength, knee_penalty
        self._knees = engine.probe(_KNEES)
        self._freedoms = next(x.size for x in engine.leaves if x.path == ("joint_vel", _ROOT))
        kinds = [re.sub(r"_[lr]$", "", name) for name in engine.muscle_names]
        self._kinds = np.unique(kinds, return_inverse=True)[1]

    def begin(self, rng: np.random.Generator) -> np.ndarray:
        """Returns each muscle's share of its strength for the episode."""
        self._rng = rng.spawn(1)[0]
        self._wait = self._rng.geometric(1 / PUSH_INTERVAL)
        shares = self._rng.normal(1, self._spread, self._kinds.max() + 1)
        return np.maximum(shares, WEAKEST)[self._kinds]

    def disturb(self) -> None:
        """Before each frame."""
        self._wait -= 1
        if self._push and not self._wait:
            self._wait = self._rng.geometric(1 / PUSH_INTERVAL)
            self._engine.push(_ROOT, self._rng.normal(0, self._push, self._freedoms))

    def penalty(self) -> float:
        """After each frame. It is for what slows OpenSim to a crawl, where the twin hurries on.

        Past a straight knee, muscles' paths jump. And a heel that lifts at just the speed that
        cancels the force on its toes switches that force off and on without end.
        """
        right, left = self._knees().tolist()
        jumps = self._engine.jumps if isinstance(self._engine, Twin) else 0
        chatter = self._chatter_penalty * max(jumps - USUAL_JUMPS, 0)
        return self._knee_penalty * (max(right, 0) + max(left, 0)) + chatter
