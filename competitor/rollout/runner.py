"""One simulator, played through a run's pipeline, with its steps noted for the next chunk."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from competitor.rollout.bout import NOT_FINITE, WHOLE, Bout
from competitor.rollout.messages import Chunk, Setup, pack_info
from competitor.rollout.shaping import Shaped
from competitor.rollout.tally import Tally
from envfarm.envs.simulator import Simulator, solved
from envfarm.envs.views import task_count


class Runner:
    """`seen` is the window that the next decision goes by."""

    def __init__(self, simulator: Simulator, setup: Setup) -> None:
        self._pipeline, self._frame_limit = setup.pipeline, setup.frame_limit
        self.tally, layout = Tally(simulator), setup.pipeline.layout
        self.shaped = Shaped(self.tally, layout, **setup.shaping) if setup.shaping else None

    def begin(self, seed: int) -> None:
        self.window = self._pipeline.sight()
        self.bout = Bout(self.shaped or self.tally, seed, self._frame_limit, self._pipeline.layout)
        self.seen = self.window.push(self.bout.frame)
        self._first: np.ndarray | None = self.seen[-1]
        self._steps: list[tuple[np.ndarray, float, np.ndarray]] = []

    def step(self, action: np.ndarray, scaled: Any, record: bool = True) -> float | None:
        """None for a step that is not finite. It is dropped, and those before it bootstrap."""
        bout = self.bout
        reward = bout.step(scaled, self._pipeline.skip)
        if bout.end == NOT_FINITE:
            return None
        self.seen = seen = self.window.push(bout.frame)
        if record:
            self._steps.append((action, reward, seen[-1]))
        return reward

    def chunk(self, seconds: dict[str, float], steps: Sequence[Any] = (), **more: Any) -> Chunk:
        """What has happened since the last one. A herd notes the `steps` itself, by column."""
        bout, first = self.bout, self._first
        actions, rewards, frames = steps or [*zip(*self._steps, strict=True)] or ((), (), ())
        self._first, self._steps = None, []
        return Chunk(
            first,
            np.array(actions, np.float32),
            np.array(rewards, np.float32),
            np.array(frames, self._pipeline.dtype),
            bout.end,
            bout.real_return,
            bout.length,
            seconds,
            self._notes() if bout.end in WHOLE else {},
            **more,
        )

    def _notes(self) -> dict[str, Any]:
        info = self.bout.info
        notes: dict[str, Any] = {"info": pack_info(info)}
        figures = self.tally.figures() | (self.shaped.figures() if self.shaped else {})
        notes["figures"] = {name: value for name, value in figures.items() if math.isfinite(value)}
        if (verdict := solved(info)) is not None:
            notes["solved"] = verdict
        if task_count(self._pipeline.layout) and type(info.get("task")) is int:
            notes["task"] = info["task"]
        return notes
