"""Holds the exported files against the trained agent, at every frame of real episodes."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from competitor.policy.ace import LEAST_SPREAD
from competitor.policy.agent import Agent
from envfarm.actions import ActionScale
from submissions.defaults import FORMS
from submissions.errors import ExportError
from submissions.playing.player import Player
from submissions.playing.venue import Venue

# onnxruntime adds in another order than NumPy does, so its float32 results differ slightly.
ACTION_TOLERANCE = 1e-4  # of an action's range
SCORE_TOLERANCE = 1e-5  # of a critic's largest score


def check(
    agent: Agent, folder: Path, forms: Iterable[str], venue: Venue, seeds: Sequence[int]
) -> dict[str, Any]:
    """Raises at the first difference. Returns what the manifest says of the check."""
    with ExitStack() as held:
        layout = agent.pipeline.layout
        players = {form: held.enter_context(Player(folder, form, layout)) for form in forms}
        twins = _Twins(agent, players)
        episodes = venue.play(twins, seeds)
    return {"seeds": list(episodes), "frames": twins.frames, "ties": twins.ties}


class _Twins:
    """Acts as the agent does, once every form has agreed."""

    def __init__(self, agent: Agent, players: dict[str, Player]) -> None:
        self._agent = agent
        self._players = players
        scale = agent.pipeline.scale
        low, high = scale.low.ravel(), scale.high.ravel()
        self._unrounded = ActionScale(low, high, np.float64)
        self._slack = ACTION_TOLERANCE * (high - low)
        self._slack += np.finfo(np.float32).eps * (abs(low) + abs(high))
        self._slack += 0.5 * (scale.dtype.kind != "f")
        self._largest_scores = np.zeros(agent.policy.critics)
        self.frames = 0
        self.ties = 0  # votes so close that rounding made the graph take another proposal

    def reset(self) -> None:
        self._agent.reset()
        for player in self._players.values():
            player.reset()

    def act(self, observation: Any) -> np.ndarray:
        action = self._agent.act(observation)
        for form, player in self._players.items():
            theirs = player.act(observation).ravel()
            if not (
                self._is_a_winner(theirs, observation)
                if form == "onnx"
                else np.array_equal(theirs, action.ravel())  # it is the same code
            ):
                raise ExportError(
                    f"{FORMS[form]} differs from the trained agent: it gives {theirs} where the "
                    f"agent gives {action.ravel()}. Nothing was written. Please report this; "
                    "meanwhile --format can leave that file out."
                )
        self.frames += 1
        return action

    def _is_a_winner(self, action: np.ndarray, observation: Any) -> bool:
        policy = self._agent.policy
        if action.shape != self._slack.shape:
            return False
        proposals, scores = policy.ballot(self._agent.pipeline.layout.flatten(observation)[None])
        same = np.array(
            [(abs(self._unrounded(p) - action) <= self._slack).all() for p in proposals]
        )
        if scores is None:
            return bool(same[0])
        self._largest_scores = np.maximum(self._largest_scores, abs(scores).max(1))
        totals = policy.tally(scores)
        if same[totals.argmax()]:
            return True
        doubt = SCORE_TOLERANCE * self._largest_scores
        if policy.vote != "mean":
            doubt = np.minimum(doubt / (np.ptp(scores, axis=1) + LEAST_SPREAD), 1)
        self.ties += 1
        return bool((same & (totals >= totals.max() - doubt.sum())).any())
