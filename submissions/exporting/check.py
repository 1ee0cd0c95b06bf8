"""Holds the exported files against the trained agent, at every frame of real episodes."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from competitor.policy.ace import LEAST_SPREAD
from competitor.runs.agent import Agent
from envfarm.envs.actions import ActionScale, numbers_of, spans
from submissions.errors import ExportError
from submissions.playing.player import Player
from submissions.playing.venue import Venue

# Sums in another order, as onnxruntime or another number of threads makes them, differ slightly.
ACTION_TOLERANCE = 1e-4  # of an action's range
SCORE_TOLERANCE = 1e-5  # of a critic's largest score
PROGRESS_SECONDS = 3.0


def check(
    agent: Agent,
    folder: Path,
    forms: Iterable[str],
    venue: Venue,
    seeds: Sequence[int],
    say: Callable[[str], None] = lambda line: None,
) -> dict[str, Any]:
    """Raises at the first difference. Returns what the manifest says of the check."""
    with ExitStack() as held:
        layout = agent.pipeline.layout
        players = [held.enter_context(Player(folder, form, layout)) for form in forms]
        twins = _Twins(agent, players, say)
        episodes = venue.play(twins, seeds)
    return {"seeds": list(episodes), "frames": twins.frames, "ties": twins.ties}


class _Twins:
    """Acts as the agent does, once every form has agreed."""

    def __init__(self, agent: Agent, players: list[Player], say: Callable[[str], None]) -> None:
        self._say, self._said = say, time.monotonic()
        self._agent = agent
        self._players = players
        self._largest_scores = np.zeros(1)
        self._window = agent.pipeline.sight()
        self._frame = 0  # within the episode
        self._decision = np.empty(0)  # the last
        self._winners: Any = ()
        self.frames = 0
        self.ties = 0  # frames at which rounding made a file take another of the winners

    def reset(self) -> None:
        self._frame = 0
        self._agent.reset()
        self._window.reset()
        for player in self._players:
            player.reset()

    def act(self, observation: Any) -> Any:
        action, pipeline = self._agent.act(observation), self._agent.pipeline
        if self._frame % pipeline.skip == 0:
            window = self._window.push(pipeline.layout.flatten(observation))
            self._decision, self._winners = self._agent.policy(window), self._elect(window)
        tied = False
        for player in self._players:
            ours, theirs = numbers_of(action), numbers_of(player.act(observation))
            if theirs.shape == ours.shape and self._agree(theirs, self._decision, exactly=True):
                continue
            tied = True
            if theirs.shape != ours.shape or not any(self._agree(theirs, w) for w in self._winners):
                raise ExportError(
                    f"{player.name} differs from the trained agent: it gives {theirs} where the "
                    f"agent gives {ours}. Nothing was written. Please report this; "
                    "meanwhile --format can leave that file out."
                )
        self._frame += 1
        self.frames += 1
        self.ties += tied
        if time.monotonic() - self._said > PROGRESS_SECONDS:
            self._said = time.monotonic()
            self._say(f"Checking the export against the agent: {self.frames} frames so far.")
        return action

    def _agree(self, theirs: np.ndarray, decision: np.ndarray, exactly: bool = False) -> bool:
        """Of a relaxed choice, any will do that is as good as highest, unless `exactly`."""
        for piece, span in spans(self._agent.pipeline.scale):
            values = decision[span]
            if isinstance(piece, ActionScale):
                low, high = piece.low.ravel(), piece.high.ravel()
                allowed = ActionScale(low, high, np.float64)(piece.spread(values))[None]
                slack = ACTION_TOLERANCE * (high - low) + 0.5 * (piece.dtype.kind != "f")
                slack += np.finfo(np.float32).eps * (abs(low) + abs(high))
            else:
                margin, slack = 0 if exactly else 2 * ACTION_TOLERANCE, np.zeros(1)
                allowed = piece.table[values >= values.max() - margin]
            given, theirs = np.split(theirs, [allowed.shape[1]])
            if not (abs(allowed - given) <= slack).all(1).any():
                return False
        return True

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
