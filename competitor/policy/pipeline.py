"""The stages between a simulator and a policy: the same in training, validation and playback."""

import re
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.policy.features import Features
from competitor.policy.pixels import Pixels
from competitor.policy.spec import Unknown
from competitor.policy.window import Window
from envfarm.envs.actions import ActionChoice, ActionParts, Actions, ActionScale
from envfarm.envs.layout import Layout, LayoutError

MAX_WINDOW = 64
MAX_SKIP = 1000
_ORDER = (
    "skip:1 (seat:1 )?flatten:1 ((features:[123]|pixels:[12]) )?window:1 "
    "(scale:[12]|choose:1|assemble:1)"
)


@dataclass(frozen=True)
class Pipeline:
    skip: int  # simulator frames for each decision
    layout: Layout
    window: int  # decisions' observations that the policy sees
    scale: Actions
    features: Features | None = None  # None shows the flat observation as it is
    narrowed: bool = False  # `scale` covers only a part of the env's range
    pixels: Pixels | None = None  # in place of `features`, for an observation that is a picture
    seats: list[dict[str, Any]] | None = None  # in a game: each player, as its `Seat` describes it

    @property
    def size(self) -> int:
        """Features in each of the window's observations."""
        if self.pixels:
            return self.pixels.size
        return len(self.features.names) if self.features else self.layout.size

    @property
    def dtype(self) -> type:
        """Of those features."""
        return np.uint8 if self.pixels else np.float32

    @property
    def names(self) -> list[str]:
        """Of the features. A picture's have none."""
        return self.features.names if self.features else [] if self.pixels else self.layout.names

    def sight(self) -> "Sight":
        return Sight(self.window, self.features or self.pixels)

    def to_data(self) -> list[dict[str, Any]]:
        stages: dict[str, dict[str, Any] | None] = {
            "skip": {"frames": self.skip},
            "seat": {"players": self.seats} if self.seats else None,
            "flatten": {"leaves": self.layout.to_data()},
            "features": self.features.to_data() if self.features else None,
            "pixels": self.pixels.to_data() if self.pixels else None,
            "window": {"length": self.window},
        }
        if isinstance(self.scale, ActionChoice):
            stages["choose"] = self.scale.to_data()
        elif isinstance(self.scale, ActionParts):
            stages["assemble"] = self.scale.to_data()
        else:
            narrowed = {"narrowed": True} if self.narrowed else {}
            grouped = {} if self.scale.groups is None else {"version": 2}
            stages["scale"] = {"bounds": self.scale.to_data(), **narrowed, **grouped}
        return [{"stage": name, "version": 1, **data} for name, data in stages.items() if data]

    @classmethod
    def from_data(cls, stages: list[dict[str, Any]]) -> "Pipeline":
        found = " ".join(f"{stage['stage']}:{stage['version']}" for stage in stages)
        if not re.fullmatch(_ORDER, found):
            raise Unknown(f"this release cannot run the stages {found}")
        data = {
            stage["stage"]: {k: v for k, v in stage.items() if k not in ("stage", "version")}
            for stage in stages
        }
        skip, window = data["skip"]["frames"], data["window"]["length"]
        if not (1 <= skip <= MAX_SKIP and 1 <= window <= MAX_WINDOW):
            raise ValueError("the frame skip or the window is out of range")
        layout = Layout.from_data(data["flatten"]["leaves"])
        features = Features(layout.size, **data["features"]) if "features" in data else None
        pixels = Pixels(**data["pixels"]) if "pixels" in data else None
        scale: Actions
        if "scale" in data:
            scale = ActionScale(**data["scale"]["bounds"])
        else:
            scale = (
                ActionChoice(**data["choose"])
                if "choose" in data
                else ActionParts(**data["assemble"])
            )
        narrowed = "narrowed" in data.get("scale", {})
        seats = data["seat"]["players"] if "seat" in data else None
        return cls(skip, layout, window, scale, features, narrowed, pixels, seats)


class Sight(Window):
    """A window that is pushed flat observations, and holds their features."""

    def __init__(self, length: int, features: Features | Pixels | None) -> None:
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
        self._action: Any = None
        self._frames_left = 0

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._window.reset()
        self._frames_left = 0

    def act(self, observation: Any) -> Any:
        """Call once for each simulator frame. The action is held through the frame skip."""
        if not self._frames_left:
            decision = self.decide(self.pipeline.layout.flatten(observation))
            self._action = self.pipeline.scale(decision)
            self._frames_left = self.pipeline.skip
        self._frames_left -= 1
        action = self._action  # copied, as some simulators change it in place
        return action.copy() if isinstance(action, np.ndarray | np.generic) else deepcopy(action)

    def decide(self, frame: np.ndarray) -> np.ndarray:
        """One decision, from a flat observation to an action in [-1, 1]."""
        if not np.isfinite(frame).all():
            names = np.array(self.pipeline.layout.names)[~np.isfinite(frame)]
            raise LayoutError(f"The observation is NaN or infinite at {', '.join(names[:5])}.")
        return self._choose(frame)

    def _choose(self, frame: np.ndarray) -> np.ndarray:
        return self.policy(self._window.push(frame))
