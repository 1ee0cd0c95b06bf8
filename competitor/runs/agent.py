"""A trained agent, and its file."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from competitor import storage
from competitor.errors import AgentError
from competitor.figures import short
from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import Controller, Pipeline

if TYPE_CHECKING:
    from competitor.rollout.playback import Episode


@dataclass(frozen=True)
class Task:
    """The env that an agent was trained on."""

    id: str
    args: dict[str, Any] = field(default_factory=dict)
    frame_limit: int | None = None  # where we cut episodes, if the env does not first


class Agent(Controller):
    """Call `reset` at an episode's start, then `act` with each raw observation."""

    def __init__(
        self, pipeline: Pipeline, policy: Ensemble, task: Task, score: float | None = None
    ) -> None:
        super().__init__(pipeline, policy)
        self.task = task
        self.score = score  # the mean return in validation, if it had one

    def __str__(self) -> str:
        steps = [member.step for member in self.policy.members]
        text = f"the actor of step {steps[0]}"
        if len(steps) > 1:
            text = f"an ensemble of {len(steps)} from step {min(steps)}"
            text += f" to {max(steps)}" if max(steps) > min(steps) else ""
        return text if self.score is None else f"{text}, validated at {short(self.score)}"

    def play(
        self, env: Any, realtime: bool = False, noise_level: float = 0, **options: Any
    ) -> "Episode":
        """Play one episode of a raw env or a fastenv. See `competitor.rollout.playback.play`."""
        from competitor.rollout.playback import play  # Gymnasium, which acting alone does without

        return play(self, env, realtime=realtime, noise_level=noise_level, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        policy, arrays = self.policy.to_data()
        content = {
            "task": asdict(self.task),
            "stages": self.pipeline.to_data(),
            "policy": policy,
            "score": self.score,
        }
        storage.write_arrays(Path(path), "agent", content, arrays)

    @classmethod
    def read(cls, path: Path) -> "Agent":
        fix = "Use another copy, or another of the run's agents through --pick."
        with storage.reading(path, AgentError, fix):
            content, arrays = storage.read_arrays(path, "agent")
            pipeline = Pipeline.from_data(content["stages"])
            policy = Ensemble.from_data(content["policy"], arrays)
            mean = policy.members[0].normaliser.mean
            if mean.shape != (pipeline.size,):
                raise storage.Damaged("its networks do not fit its observations")
            action = policy(np.tile(mean, (pipeline.window, 1)))
            if action.shape != (pipeline.scale.size,) or not np.isfinite(action).all():
                raise storage.Damaged("its networks give no usable action")
            return cls(pipeline, policy, Task(**content["task"]), content["score"])
