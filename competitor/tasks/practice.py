"""ChaseTag for one: the same body, observation and actions, against a point that moves.

With one body, a frame costs a third of the game's. Longer steps would save more, but a gait that is
learnt with them falls in the game.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from competitor.tasks.arena_camera import ArenaCamera
from competitor.tasks.chase_tag import ChaseTag
from envfarm.errors import EnvfarmError

FALLEN = 0.7  # the pelvis's height. The game allows less, but no gait recovers from there.
FALL_COST = 20.0
FORWARD = -1j  # the body's, over the ground, before any turn
LOST = 5.0  # a gap in metres, at which the point is placed anew


class Practice(gymnasium.Env[np.ndarray, np.ndarray]):
    """Pays for facing the point and nearing it at `speed`, in m/s.

    In a share `evading` of episodes, it pays for the same away from the point, which follows. A
    share `strides` starts in mid-stride, and the rest as the game does. `info` has the `tags` so
    far, and the `metres` gone the right way.

    Places and velocities over the ground are complex numbers here.
    """

    def __init__(
        self,
        speed: float = 1.4,
        evading: float = 0.2,
        strides: float = 0.5,
        render_mode: str | None = None,
    ) -> None:
        if render_mode == "human":
            raise EnvfarmError("ChaseTagPractice opens no window. Film it with --video.")
        self.render_mode = render_mode
        self._camera: ArenaCamera | None = None
        game = ChaseTag()
        import mujoco  # which that has found

        if not (speed > 0 and 0 <= evading <= 1 and 0 <= strides <= 1):
            raise EnvfarmError("Give a speed above 0, and evading and strides from 0 to 1.")
        self._speed, self._evading, self._strides = speed, evading, strides
        self._mujoco, self._rules = mujoco, game.rules
        self.observation_names, self.action_names = game.observation_names, game.action_names
        self.observation_space = Box(-np.inf, np.inf, (len(self.observation_names),), np.float32)
        self.action_space = Box(0, 1, (len(self.action_names),), np.float32)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": game.metadata["render_fps"]}
        spec = game.rules.build_spec()
        spec.delete(spec.worldbody.bodies[1])
        for fence in [g for g in spec.worldbody.geoms if g.type == mujoco.mjtGeom.mjGEOM_MESH]:
            spec.delete(fence)  # which no heading shows
        for floor in spec.geoms:
            if floor.name in ("a0_floor", "a1_floor"):  # each body brings one, beside the arena's
                floor.contype = floor.conaffinity = 0
        spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self._point = self._drift = 0j
        game.reset()
        self._standing = game.data.qpos[: self.model.nq].copy()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        rng, data = self.np_random, self.data
        self._mujoco.mj_resetData(self.model, data)
        data.qpos[:] = self._standing
        self._chases, self._tags, self._metres = rng.random() >= self._evading, 0, 0.0
        if striding := rng.random() < self._strides:
            swing = rng.uniform(-0.35, 0.35)
            for side, angle in (("r", swing), ("l", -swing)):
                data.joint(f"a0_hip_flexion_{side}").qpos = angle
            data.qpos[2] -= 0.8 * (1 - np.cos(swing))  # so that the feet stay on the ground
            data.qvel[1] = -rng.uniform(0.4, 1) * self._speed
        self._place(behind=striding and not self._chases)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> Any:
        data, seconds = self.data, self._rules.ctrl_dt
        data.ctrl[:] = np.clip(action, 0, 1)
        self._mujoco.mj_step(self.model, data, self._rules.n_substeps)
        gap = self._point - complex(*data.qpos[:2])
        way = gap / abs(gap) * (1 if self._chases else -1)
        if not self._chases:
            self._drift = way * abs(self._drift)
        self._point += self._drift * seconds
        miss = abs(complex(*data.qvel[:2]) - self._speed * way) / self._speed
        self._metres += (complex(*data.qvel[:2]) / way).real * seconds
        fell = bool(data.qpos[2] < FALLEN)
        facing = (self._heading() / way).real
        effort = float(data.act @ data.act) / len(data.act)
        reward = 1.3 - miss + 0.3 * facing - 0.3 * effort - FALL_COST * fell
        if not self._rules.tag_radius_m < abs(gap) < LOST:
            self._tags += bool(self._chases and abs(gap) < LOST)
            self._place(behind=not self._chases)
        return self._observe(), reward, fell, False, {"tags": self._tags, "metres": self._metres}

    def render(self) -> np.ndarray:
        self._camera = self._camera or ArenaCamera(self.model)
        return self._camera.picture(self.data, complex(*self.data.qpos[:2]), self._point, ball=True)

    def close(self) -> None:
        if self._camera:
            self._camera.close()

    def _heading(self) -> complex:
        half = complex(*self.data.qpos[[3, 6]])
        return FORWARD * half * half / (abs(half) ** 2 + 1e-9)

    def _place(self, behind: bool) -> None:
        rng = self.np_random
        way = self._heading() * np.exp(1j * rng.normal(np.pi * behind, 0.35))
        self._point = complex(*self.data.qpos[:2]) + rng.uniform(1.8, 3.5) * way
        self._drift = rng.uniform(0, 0.4) * self._speed * np.exp(2j * np.pi * rng.random())

    def _observe(self) -> np.ndarray:
        """The pelvis is where the root is. The point is level with it."""
        qpos, qvel = self.data.qpos, self.data.qvel
        gap, drift = self._point - complex(*qpos[:2]), self._drift - complex(*qvel[:2])
        other = gap.real, gap.imag, 0, drift.real, drift.imag, 0, abs(gap)
        parts = (
            qpos,
            qvel,
            self.data.act,
            qpos[:3],
            qvel[:3],
            other,
            (self._chases, not self._chases),
        )
        return np.concatenate(parts, dtype=np.float32, casting="unsafe")
