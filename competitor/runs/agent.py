"""A trained agent, and its file."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from competitor import storage
from competitor.errors import AgentError
from competitor.figures import short
from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import MAX_SKIP, Controller, Pipeline
from competitor.policy.seats import for_player, has_roles
from competitor.policy.task import Task
from competitor.settings import number
from envfarm.envs.ids import PLAYER

if TYPE_CHECKING:
    from competitor.rollout.bout import Episode

_RETRAIN = "Train one here with `competitor train ID --out RUN`"
# How files begin that people take for agents, what they are, and what to do
_FOREIGN = (
    (rb"PK\x03\x04", "a zip, as Stable-Baselines3 and torch save", f"{_RETRAIN}."),
    (rb"\x80[\x02-\x05][\x95}c(\]]", "a pickle, which is never opened", f"{_RETRAIN}."),
    (
        rb"\x08[\x03-\x1f][\x12:]",
        "an ONNX model",
        "To score it, name it model.onnx and run `competitor rehearse ITS_FOLDER --task ID`. "
        "With a name that ends in .onnx, it also suits --init-from, --opponent and `match`.",
    ),
)


class Agent(Controller):
    """Call `reset` at an episode's start, then `act` with each raw observation."""

    def __init__(
        self, pipeline: Pipeline, policy: Ensemble, task: Task, score: float | None = None
    ) -> None:
        super().__init__(pipeline, policy)
        self.task = task
        self.score = score  # the mean return in validation, if it had one

    @property
    def stage(self) -> tuple[dict[str, Any], int]:
        """Equal for those of a curriculum's agents whose scores compare."""
        return self.task.own_args, self.pipeline.skip

    @property
    def players(self) -> list[str]:
        """Of its game, if it plays one."""
        return [seat["name"] for seat in self.pipeline.seats or ()]

    def seat(self, player: str | None = None) -> "Agent":
        """The agent of one player. By default the first's, if the roles differ."""
        if player is None and not has_roles(self.pipeline):
            return self
        made_for = self.task.args.get(PLAYER)
        names = [made_for] if made_for else self.players
        name = str(names[0] if player is None else player)
        if name not in names:
            fix = (
                f"Name {' or '.join(names)}." if names else "It plays no game. Leave --player out."
            )
            raise AgentError(f"The agent has no player {name!r:.80}. {fix}")
        own = for_player(self.pipeline, self.policy, names.index(name))
        return Agent(*own, replace(self.task, args=self.task.args | {PLAYER: name}), self.score)

    def repeating(self, frames: int | None) -> "Agent":
        """With another frame skip, if one is given."""
        if frames is None:
            return self
        pipeline = replace(self.pipeline, skip=number("--action-repeat", frames, int, 1, MAX_SKIP))
        return Agent(pipeline, self.policy, self.task, self.score)

    def looking_ahead(self, tries: int | None, task: Task | None = None) -> "Agent":
        """A runner that plays its steps on the twin first, and `tries` so many quicker plans.

        None changes nothing. `task` is the one to play, if not its own. Files hold no look-ahead.
        """
        return self if tries is None else _LookingAhead(self, tries, task or self.task)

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

        options = {"frame_limit": self.task.frame_limit} | options
        return play(self, env, realtime=realtime, noise_level=noise_level, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        policy, arrays = self.policy.to_data()
        content = {
            "task": self.task.to_data(),
            "stages": self.pipeline.to_data(),
            "policy": policy,
            "score": self.score,
        }
        storage.write_arrays(Path(path), "agent", content, arrays)

    @classmethod
    def read(cls, path: Path) -> "Agent":
        fix = "Use another copy, or another of the run's agents through --pick."
        with storage.reading(path, AgentError, fix):
            _refuse_foreign(path)
            content, arrays = storage.read_arrays(path, "agent")
            pipeline = Pipeline.from_data(content["stages"])
            policy = Ensemble.from_data(content["policy"], arrays)
            mean = policy.members[0].normaliser.mean
            if mean.shape != (pipeline.size,):
                raise storage.Damaged("its networks do not fit its observations")
            action = policy(np.tile(mean, (pipeline.window, 1)))
            if action.shape != (pipeline.scale.size,) or not np.isfinite(action).all():
                raise storage.Damaged("its networks give no usable action")
            return cls(pipeline, policy, Task.from_data(content["task"]), content["score"])


class _LookingAhead(Agent):
    def __init__(self, agent: Agent, tries: int, task: Task) -> None:
        from competitor.rollout.lookahead import Planner, tries_for  # the twin

        super().__init__(agent.pipeline, agent.policy, agent.task, agent.score)
        self._tries = tries_for(task, self.pipeline, self.policy, tries)
        self._planner = Planner(self.pipeline, self.policy, self._tries)

    def repeating(self, frames: int | None) -> Agent:
        return self if frames is None else super().repeating(frames).looking_ahead(self._tries)

    def play(
        self, env: Any, realtime: bool = False, noise_level: float = 0, **options: Any
    ) -> "Episode":
        from competitor.rollout.playback import fastenv_within

        fast = fastenv_within(env)
        skip = fast.skip if fast else options.get("action_repeat") or self.pipeline.skip
        if noise_level or skip != self.pipeline.skip:
            raise AgentError(
                "Looking ahead needs the actions played as planned: without noise, and for "
                f"{self.pipeline.skip} frames each. Leave out the noise, or the other frame skip."
            )
        return super().play(env, realtime, **options)

    def reset(self) -> None:
        super().reset()
        self._planner.reset()

    def _choose(self, frame: np.ndarray) -> np.ndarray:
        return self._planner.decide(frame)


def _refuse_foreign(path: Path) -> None:
    with path.open("rb") as file:
        head = file.read(9)
    for pattern, what, fix in _FOREIGN if head[8:] != b"{" else ():  # where ours have their header
        if re.match(pattern, head):
            raise AgentError(f"{path} is {what}, and not one of our .agent files. {fix}")
