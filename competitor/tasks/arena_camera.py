"""Films ChaseTag's bodies plainly, which without a graphics card is many times quicker."""

from copy import copy
from typing import Any

import numpy as np

HEIGHT, WIDTH = 360, 640
_FLOOR = "a0_floor"  # the chequered one of three, which lie in one plane
_HIDDEN = 5  # a group of shapes


class ArenaCamera:
    def __init__(self, model: Any) -> None:
        import mujoco

        self._model = model = copy(model)
        for geom in map(model.geom, range(model.ngeom)):
            if geom.type == mujoco.mjtGeom.mjGEOM_PLANE and geom.name != _FLOOR:
                geom.group = _HIDDEN
        quality = model.vis.quality
        quality.numslices, quality.numstacks, quality.offsamples = 8, 4, 0
        self._data = mujoco.MjData(model)  # of its own, so that a film changes no episode
        self._renderer = mujoco.Renderer(model, HEIGHT, WIDTH)
        for effect in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self._renderer.scene.flags[effect] = 0

    def picture(self, data: Any, one: complex, other: complex, ball: bool = False) -> np.ndarray:
        """Of two places on the ground. With `ball`, a red one marks the `other`."""
        import mujoco

        self._data.qpos[:], self._data.act[:] = data.qpos, data.act
        mujoco.mj_fwdPosition(self._model, self._data)
        camera, middle = mujoco.MjvCamera(), (one + other) / 2
        camera.lookat, camera.distance = [middle.real, middle.imag, 0.8], 3 + abs(one - other)
        camera.azimuth, camera.elevation = 160, -20
        self._renderer.update_scene(self._data, camera)
        if ball:
            scene, place = self._renderer.scene, [other.real, other.imag, 0.9]
            form = mujoco.mjtGeom.mjGEOM_SPHERE, [0.15] * 3, place, np.eye(3).ravel()
            mujoco.mjv_initGeom(scene.geoms[scene.ngeom], *form, [1, 0, 0, 1])
            scene.ngeom += 1
        return self._renderer.render()

    def close(self) -> None:
        self._renderer.close()
