"""MyoChallenge 2026's ChaseTag, by the rules of MyoSuite 3.1, on that release or on 3.0.

The chaser wins by bringing its pelvis within half a metre of the runner's, over the ground. If it
falls first, or the time is up, the runner wins. A runner that falls plays on.
"""

from typing import Any

import numpy as np

from competitor.tasks.arena_camera import ArenaCamera
from envfarm.envs import myo
from envfarm.errors import EnvfarmError

try:
    from myosuite.envs.multi_agent_modular_env import ModularMultiAgentTaskEnv
    from myosuite.envs.myo.tasks.challenge.chase_tag_vs.chase_tag_vs_task_config import (
        ChaseTagVsFullbodyTaskConfig,
    )
except ImportError:
    raise EnvfarmError('ChaseTag needs a package: pip install "myosuite>=3.0"') from None

SECONDS = 10.0
PLAYERS = "agent_0", "agent_1"
_TASKS = "CHASE", "EVADE"  # the first player's


def _pelvis(data: Any, meta: Any, player: str) -> np.ndarray:
    return data.site_xpos[meta.site_ids[player]["pelvis_site"]]


class _Rules(ChaseTagVsFullbodyTaskConfig):
    """MyoSuite 3.0 ends at any fall, and measures the tag in three dimensions."""

    @property
    def chaser_and_runner(self) -> tuple[str, ...]:
        return PLAYERS if self.current_task == _TASKS[0] else PLAYERS[::-1]

    def check_fell(self, data: Any, meta: Any, agent_id: str) -> bool:
        return agent_id == self.chaser_and_runner[0] and super().check_fell(data, meta, agent_id)

    def compute_damage(self, model: Any, data: Any, meta: Any) -> dict[str, float]:
        chaser, runner = self.chaser_and_runner
        gap = np.hypot(*(_pelvis(data, meta, chaser) - _pelvis(data, meta, runner))[:2])
        return {chaser: self.ko_health_threshold * float(gap <= self.tag_radius_m), runner: 0.0}


class ChaseTag(ModularMultiAgentTaskEnv):
    """The first player chases on even seeds, and runs on odd ones.

    Each value of `info` is by player: its `role`; whether it is `upright`; its pelvis's `height`;
    the `seconds_upright` before its first fall, and the `metres` that it had moved by then; the
    `gap` over the ground; and `closing`, the chaser's own speed towards the runner.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        myo.keep_no_log()  # building the model warns
        self.rules = _Rules(maxTime=SECONDS)
        super().__init__(self.rules, render_mode)
        self.metadata = {
            **super().metadata,
            "render_fps": 1 / self.rules.ctrl_dt,
            "symmetric": True,
        }
        self._tagged = False
        self._camera: ArenaCamera | None = None
        joints, muscles = (ids[PLAYERS[0]] for ids in (self._meta.jnt_ids, self._meta.act_indices))
        positions, velocities = myo.coordinates(self.model, joints)
        self.action_names = [_bare(self.model.actuator(i).name) for i in muscles]
        self.observation_names = [
            *(f"qpos.{_bare(name)}" for name in positions),
            *(f"qvel.{_bare(name)}" for name in velocities),
            *(f"act.{name}" for name in self.action_names),
            *(
                f"{v}.{a}"
                for v in ("pelvis_pos", "pelvis_vel", "other_pos", "other_vel")
                for a in "xyz"
            ),
            *("distance", "role.chase", "role.evade"),
        ]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.rules.task_choice = "random" if seed is None else _TASKS[seed % 2]
        seen, _ = super().reset(seed=seed, options=options)
        self._starts = {p: _pelvis(self.data, self._meta, p)[:2].copy() for p in PLAYERS}
        self._infos: dict[str, Any] = {player: {"upright": True} for player in PLAYERS}
        self._tagged = False
        return seen, self._describe(seen)

    def step(self, actions: dict[str, np.ndarray]) -> Any:
        seen, *middle, info = super().step(actions)
        self._tagged = bool(info["tagged"])
        return seen, *middle, self._describe(seen)

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return super().render()
        self._camera = self._camera or ArenaCamera(self.model)
        one, other = (complex(*_pelvis(self.data, self._meta, player)[:2]) for player in PLAYERS)
        return self._camera.picture(self.data, one, other)

    def close(self) -> None:
        if self._camera:
            self._camera.close()
        super().close()

    def winner(self) -> str:
        return self.rules.chaser_and_runner[not self._tagged]

    def _describe(self, seen: dict[str, np.ndarray]) -> dict[str, Any]:
        infos = {}
        for player, before in self._infos.items():
            own, speed, other = seen[player][-15:-6].reshape(3, 3).astype(float)
            chases, gap = player == self.rules.chaser_and_runner[0], float(np.hypot(*other[:2]))
            infos[player] = info = before | {
                "role": "chase" if chases else "evade",
                "height": own[2],
                "gap": gap,
                "closing": chases * float(speed[:2] @ other[:2]) / max(gap, 1e-6),
                "tagged": self._tagged,
            }
            if info["upright"]:
                info["upright"] = bool(own[2] >= self.rules.fall_pelvis_z_threshold)
                info["seconds_upright"] = self.data.time
                info["metres"] = float(np.hypot(*own[:2] - self._starts[player]))
        self._infos = infos
        return {name: {p: infos[p][name] for p in PLAYERS} for name in infos[PLAYERS[0]]}


def _bare(name: str) -> str:
    """On 3.0, the package musclemimic_models brings a body whose arms are named otherwise."""
    return name.removeprefix("a0_").replace("_left", "_l").replace("_flex_", "_flexion_")
