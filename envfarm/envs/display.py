"""Drawing without a screen, from a chosen camera and at a chosen size."""

import os
import re
import sys
from collections.abc import Mapping
from ctypes.util import find_library
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from envfarm.errors import EnvfarmError, SimulatorFault

if TYPE_CHECKING:  # `--help` reads this module, and does without Gymnasium
    from envfarm.envs.simulator import Simulator

VIEW = "render_view"  # an argument of any env: {"camera": NAME or N, "size": [WIDTH, HEIGHT]}
MOST_PIXELS = 4096  # along a side

_ADVICE = (
    "With no display, MuJoCo needs MUJOCO_GL=egl or MUJOCO_GL=osmesa, and that library: "
    "`apt install libegl1 libgl1-mesa-dri`, or `apt install libosmesa6`."
)
_GL_TROUBLE = re.compile(r"glfw|gladLoadGL|OpenGL|\begl|osmesa|MUJOCO_GL", re.IGNORECASE)


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def with_advice(trouble: str) -> str:
    """The text of an error, and on its first line the fix, if it is one of OpenGL's."""
    if _ADVICE in trouble or not _GL_TROUBLE.search(trouble):
        return trouble
    first, newline, rest = trouble.partition("\n")
    return f"{first.rstrip('.')}. {_ADVICE}{newline}{rest}"


def advised(error: EnvfarmError) -> EnvfarmError:
    """In a simulator's process: as `with_advice`, for a fault of a MuJoCo env."""
    if isinstance(error, SimulatorFault) and "mujoco" in sys.modules:
        return type(error)(with_advice(str(error)))
    return error


class View(NamedTuple):
    camera: str | int | None = None
    size: tuple[int, int] | None = None  # an env that cannot draw at this size keeps its own

    def aim(self, simulator: "Simulator") -> None:
        """Call it before the env first draws."""
        from envfarm.envs.simulator import takes

        if self == View():
            return
        env, options = simulator.innermost, dict[str, Any]()
        if self.size:
            options["width"], options["height"] = self.size
            if hasattr(env, "_render_width"):  # PyBullet's
                env._render_width, env._render_height = self.size
        model = getattr(env, "model", None)
        if type(model).__name__ == "MjModel":
            self._aim_mujoco(simulator, model, options)
            return
        accepts = partial(takes, getattr(env, "render", print), or_any=False)
        options = {name: value for name, value in options.items() if accepts(name)}
        if self.camera is not None:
            own = "camera_id" if isinstance(self.camera, int) else "camera_name"
            if not (name := next(filter(accepts, (own, "camera")), None)):
                raise EnvfarmError(
                    "This env has no cameras to choose from, since its `render` takes no "
                    "`camera`. Leave out --camera, or give its own with --env-arg."
                )
            options[name] = self.camera
        if options:
            mode = {"mode": simulator.render_mode} if accepts("mode") else {}
            simulator.draw = partial(env.render, **options, **mode)

    def _aim_mujoco(self, simulator: "Simulator", model: Any, options: dict[str, Any]) -> None:
        from envfarm.envs.simulator import takes

        env = simulator.innermost
        names = [model.camera(number).name for number in range(model.ncam)]
        camera = getattr(env, "render_camera", None) if self.camera is None else self.camera
        if camera is not None:
            if camera not in (*names, *range(-1, len(names))):
                known = ", ".join(f"{number} {name}".strip() for number, name in enumerate(names))
                raise EnvfarmError(
                    f"The env has no camera {camera!r}. It has: {known or 'no fixed one'}; "
                    "and -1 is the free one."
                )
            options["camera_id"] = names.index(camera) if camera in names else camera
        if self.size:  # the buffer that MuJoCo draws into
            buffer = model.vis.global_
            buffer.offwidth, buffer.offheight = map(
                max, self.size, (buffer.offwidth, buffer.offheight)
            )
        if renderer := getattr(env, "mujoco_renderer", None):  # Gymnasium's
            vars(renderer).update(options)
        elif takes(env.render, "camera_id"):  # MyoSuite's
            usual = {"width": 640, "height": 480, "camera_id": -1}
            simulator.draw = partial(env.render, **usual | options)
        elif self.camera is not None:
            raise EnvfarmError("This env's `render` takes no `camera_id`. Leave out --camera.")


def prepare(args: Mapping[str, Any]) -> tuple[dict[str, Any], View]:
    """The env's own arguments, and its view. Call it before the simulator is imported."""
    from envfarm.envs.views import SCREEN, TASKS

    own = dict(args)
    draws = own.get("render_mode") not in (None, "human") or own.get(SCREEN)
    if draws and not has_display() and not os.environ.get("MUJOCO_GL"):
        # MuJoCo reads this once, and by default wants a window even to draw off screen.
        wanted = os.environ.get("PYOPENGL_PLATFORM", "").lower()
        for library in ("EGL", "OSMesa"):
            if wanted in ("", library.lower()) and find_library(library):
                os.environ["MUJOCO_GL"] = library.lower()
                break
    view = _view(own.pop(VIEW, {}))
    if own.get(SCREEN) or own.get(TASKS):
        if view.camera is not None:
            raise EnvfarmError(f"With {SCREEN} or {TASKS} the camera is fixed. Leave out --camera.")
        return own, View()
    return own, view


def _view(given: Any) -> View:
    if isinstance(given, dict) and given.keys() <= {"camera", "size"}:
        camera, size = given.get("camera"), given.get("size")
        if isinstance(camera, str) and re.fullmatch("-?[0-9]{1,5}", camera):
            camera = int(camera)
        match camera, size:
            case str() | int() | None, None:
                return View(camera)
            case str() | int() | None, [int(w), int(h)] if (
                0 < min(w, h) <= max(w, h) <= MOST_PIXELS
            ):
                return View(camera, (w, h))
    raise EnvfarmError(
        f'{VIEW} must be such as {{"camera": "side", "size": [640, 480]}}, '
        f"with sides of up to {MOST_PIXELS}."
    )
