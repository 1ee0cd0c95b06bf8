"""The stages between a simulator and a policy: the same in training, validation and playback."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.policy.features import Features
from competitor.policy.window import Window
from envfarm.actions import ActionScale
from envfarm.layout import Layout, LayoutError

MAX_WINDOW = 64
MAX_SKIP = 1000


@dataclass(frozen=True)
class Pipeline:
    skip: int  # simulator frames for each decision
    layout: Layout
    window: int  # decisions' observations that the policy sees
    scale: ActionScale
    features: Features | None = None  # None shows the flat observation as it is
    narrowed: bool = False  # `scale` covers only a part of the env's range

    @property
    def size(self) -> int:
        """Features in each of the window's observations."""
        return len(self.features.names) if self.features else self.layout.size

    @property
    def names(self) -> list[str]:
        return self.features.names if self.features else self.layout.names

    def sight(self) -> "Sight":
        return Sight(self.window, self.features)

    def to_data(self) -> list[dict[str, Any]]:
        features = [
            {"stage": "features", "version": 1, **f.to_data()} for f in [self.features] if f
        ]
        narrowed = {"narrowed": True} if self.narrowed else {}
        return [
            {"stage": "skip", "version": 1, "frames": self.skip},
            {"stage": "flatten", "version": 1, "leaves": self.layout.to_data()},
            *features,
            {"stage": "window", "version": 1, "length": self.window},
            {"stage": "scale", "version": 1, "bounds": self.scale.to_data(), **narrowed},
        ]

    @classmethod
    def from_data(cls, stages: list[dict[str, Any]]) -> "Pipeline":
        found = [(stage["stage"], stage["version"]) for stage in stages]
        optional = [("features", 1)] * (len(found) > 4)
        if found != [("skip", 1), ("flatten", 1), *optional, ("window", 1), ("scale", 1)]:
            raise ValueError(f"this release cannot run the stages {found}; upgrade competitor")
        skip, flatten, *chosen, window, scale = stages
        if not (1 <= skip["frames"] <= MAX_SKIP and 1 <= window["length"] <= MAX_WINDOW):
            raise ValueError("the frame skip or the window is out of range")
        layout = Layout.from_data(flatten["leaves"])
        features = None
        for stage in chosen:
            features = Features(
                layout.size, *(stage[k] for k in ("names", "take", "relative", "changes"))
            )
        bounds, narrowed = ActionScale(**scale["bounds"]), bool(scale.get("narrowed"))
        return cls(skip["frames"], layout, window["length"], bounds, features, narrowed)


class Sight(Window):
    """A window that is pushed flat observations, and holds their features."""

    def __init__(self, length: int, features: Features | None) -> None:
        super().__init__(length)
        self._features = features
        self._before: np.ndarray | None = None

    def reset(self) -> None:
        super().reset()
        self._before = None

    def push(self, frame: np.ndarray) -> np.ndarray:
        if self._features:
            frame, self._before = self._features(frame, self._before)
        return super().push(frame)


class Controller:
    """A policy behind its pipeline: raw observations in, the env's own actions out."""

    def __init__(self, pipeline: Pipeline, policy: Ensemble) -> None:
        self.pipeline = pipeline
        self.policy = policy
        self._window = pipeline.sight()
        self._held = np.empty(0)
        self._frames_left = 0

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._window.reset()
        self._frames_left = 0

    def act(self, observation: Any) -> np.ndarray:
        """Call once for each simulator frame. The action is held through the frame skip."""
        if not self._frames_left:
            self._held = self.pipeline.scale(self.decide(self.pipeline.layout.flatten(observation)))
            self._frames_left = self.pipeline.skip
        self._frames_left -= 1
        return self._held.copy()

    def decide(self, frame: np.ndarray) -> np.ndarray:
        """One decision, from a flat observation to an action in [-1, 1]."""
        if not np.isfinite(frame).all():
            names = np.array(self.pipeline.layout.names)[~np.isfinite(frame)]
            raise LayoutError(f"The observation is NaN or infinite at {', '.join(names[:5])}.")
        return self.policy(self._window.push(frame))
