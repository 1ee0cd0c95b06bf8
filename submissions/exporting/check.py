"""Holds the exported files against the trained agent, at every frame of real episodes."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from competitor.policy.ace import LEAST_SPREAD
from competitor.runs.agent import Agent
from envfarm.envs.actions import ActionChoice, ActionScale
from submissions.errors import ExportError
from submissions.playing.player import Player
from submissions.playing.venue import Venue

# Sums in another order, as onnxruntime or another number of threads makes them, differ slightly.
ACTION_TOLERANCE = 1e-4  # of an action's range
SCORE_TOLERANCE = 1e-5  # of a critic's largest score


def check(
    agent: Agent, folder: Path, forms: Iterable[str], venue: Venue, seeds: Sequence[int]
) -> dict[str, Any]:
    """Raises at the first difference. Returns what the manifest says of the check."""
    with ExitStack() as held:
        layout = agent.pipeline.layout
        players = [held.enter_context(Player(folder, form, layout)) for form in forms]
        twins = _Twins(agent, players)
        episodes = venue.play(twins, seeds)
    return {"seeds": list(episodes), "frames": twins.frames, "ties": twins.ties}


class _Twins:
    """Acts as the agent does, once every form has agreed."""

    def __init__(self, agent: Agent, players: list[Player]) -> None:
        self._agent = agent
        self._players = players
        scale = agent.pipeline.scale
        low, high = scale.low.ravel(), scale.high.ravel()
        self._unrounded = ActionScale(low, high, np.float64)
        self._slack = ACTION_TOLERANCE * (high - low)
        self._slack += np.finfo(np.float32).eps * (abs(low) + abs(high))
        self._slack += 0.5 * (scale.dtype.kind != "f")
        self._slack *= not isinstance(scale, ActionChoice)
        self._largest_scores = np.zeros(1)
        self._window = agent.pipeline.sight()
        self._frame = 0  # within the episode
        self._winners = np.empty(0)  # of the last decision
        self.frames = 0
        self.ties = 0  # frames at which rounding made a file take another of the winners

    def reset(self) -> None:
        self._frame = 0
        self._agent.reset()
        self._window.reset()
        for player in self._players:
            player.reset()

    def act(self, observation: Any) -> np.ndarray:
        action, pipeline = self._agent.act(observation), self._agent.pipeline
        if self._frame % pipeline.skip == 0:
            self._winners = self._elect(self._window.push(pipeline.layout.flatten(observation)))
        tied = False
        for player in self._players:
            theirs = player.act(observation).ravel()
            if self._near(theirs, action.ravel()):
                continue
            tied = True
            if not any(self._near(theirs, one) for one in self._allowed()):
                raise ExportError(
                    f"{player.name} differs from the trained agent: it gives {theirs} where the "
                    f"agent gives {action.ravel()}. Nothing was written. Please report this; "
                    "meanwhile --format can leave that file out."
                )
        self._frame += 1
        self.frames += 1
        self.ties += tied
        return action

    def _allowed(self) -> list[np.ndarray]:
        """The winners in the env's units. Of a relaxed choice, any that is as good as highest."""
        if isinstance(scale := self._agent.pipeline.scale, ActionChoice):
            top = self._winners >= self._winners.max(1, keepdims=True) - 2 * ACTION_TOLERANCE
            return list(scale.low + np.flatnonzero(top.any(0))[:, None])
        return [self._unrounded(one) for one in self._winners]

    def _near(self, theirs: np.ndarray, ours: np.ndarray) -> bool:
        return theirs.shape == ours.shape and bool((abs(theirs - ours) <= self._slack).all())

    def _elect(self, window: np.ndarray) -> np.ndarray:
        """The best proposal, and any that only rounding keeps from being the best."""
        policy = self._agent.policy
        proposals, scores = policy.ballot(window)
        if scores is None:
            return proposals
        self._largest_scores = np.maximum(self._largest_scores, abs(scores).max(1))
        doubt = SCORE_TOLERANCE * self._largest_scores
        if policy.vote != "mean":
            doubt = np.minimum(doubt / (np.ptp(scores, axis=1) + LEAST_SPREAD), 1)
        totals = policy.tally(scores)
        return proposals[totals >= totals.max() - doubt.sum()]
