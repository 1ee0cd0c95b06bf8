"""MuJoCo's pictures, with no display. scripts/check_myo.sh installs it."""

from ctypes.util import find_library
from importlib.util import find_spec

import numpy as np
import pytest

from envfarm import EnvfarmError, SimulatorFault
from envfarm.embedded import EmbeddedFarm

if not find_spec("mujoco"):
    pytest.skip("needs MuJoCo", allow_module_level=True)


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


def draw(**view):
    args = {"render_mode": "rgb_array", "render_view": view}
    with EmbeddedFarm("Hopper-v5", args, 1) as farm, farm.farmer().acq_env(args=args) as env:
        return env.render()


@pytest.mark.skipif(not find_library("EGL"), reason="needs libegl1")
def test_it_draws_off_screen_at_the_size_asked_for():
    frame = draw(camera="track", size=[700, 60])
    assert frame.shape == (60, 700, 3)
    assert frame[:, 650:].std() > 5  # past the 640 that MuJoCo draws by default


def test_an_unknown_camera_is_refused_with_the_known_ones():
    with pytest.raises(EnvfarmError, match=r"no camera 'side'\. It has: 0 track"):
        draw(camera="side")


def test_where_it_cannot_draw_the_first_line_names_the_fix(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    with pytest.raises(SimulatorFault, match=r"^.*MUJOCO_GL=egl"):
        draw()


def test_its_warnings_leave_no_file_in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with EmbeddedFarm("Hopper-v5", {}, 1) as farm, farm.farmer().acq_env() as env:
        env.reset(seed=0)
        env.step(np.full(3, np.nan, np.float32))  # which MuJoCo warns of
    assert not list(tmp_path.iterdir())
