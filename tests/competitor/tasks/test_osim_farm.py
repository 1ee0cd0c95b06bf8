"""The OpenSim tasks by their bare ids, through real farms and commands."""

import json
import os
from importlib.util import find_spec

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from support import TINY, fails, flags, serving, succeeds

from competitor.tasks.osim import arm
from competitor.tasks.osim.install import model_file
from envfarm import Farmer, SimulatorFault, fastenv

pytestmark = pytest.mark.skipif(not find_spec("opensim"), reason="needs OpenSim")

TASKS = "OsimRun-v0", "OsimProsthetics-v0", "OsimArm-v0"


@pytest.fixture(scope="module")
def farm():
    with serving(*TASKS) as process:
        yield process.address


def opening(env, seed):
    rng = np.random.default_rng(seed)
    return [env.reset(seed=seed), *(env.step(rng.random(env.action_space.shape)) for _ in range(3))]


@pytest.mark.parametrize("env_id", TASKS)
def test_a_leased_task_is_the_local_one(farm, env_id):
    local = gymnasium.make(env_id)
    with Farmer([farm]).acq_env(env_id) as leased:
        assert leased.observation_space == local.observation_space
        assert data_equivalence(opening(leased, 3), opening(local, 3), exact=True)
        fast, fast_local = fastenv(leased, 2), fastenv(local, 2)
        assert data_equivalence(opening(fast, 4), opening(fast_local, 4), exact=True)


def test_a_failed_integration_reaches_a_client_as_a_fault(farm, tmp_path):
    model = model_file(arm.MODEL).read_text()
    (tmp_path / arm.MODEL).write_text(model.replace("0 -9.8066 0", "1e150 1e150 0"))
    env = Farmer([farm]).acq_env("OsimArm-v0", args={"model_dir": str(tmp_path)})
    with env, pytest.raises(SimulatorFault, match="could not integrate frame 1"):
        opening(env, 0)


def test_prosthetics_trains_on_a_farm_and_is_scored_and_filmed_at_home(farm, tmp_path):
    settings = flags(**TINY | {"warmup": 10, "validate_episodes": 1}, steps=20, action_repeat=2)
    settings += ["--max-episode-length", 8, "--env-arg", "difficulty=1", "integrator=euler"]
    settings += ["integrator_accuracy=0.05", "--farm", farm]
    succeeds("competitor", "train", "OsimProsthetics-v0", "--out", "run", *settings, cwd=tmp_path)
    said = succeeds("competitor", "evaluate", "run", "--episodes", 1, "--json", cwd=tmp_path)
    score = json.loads(said)
    assert (score["lengths"], score["falls"], score["faults"]) == ([8], 0, 0)
    assert 60 < score["mean"] < 80  # round 2 pays about 8.4 a frame for standing
    succeeds("competitor", "play", "run", "--video", "run.gif", cwd=tmp_path)
    assert next(imageio_ffmpeg.read_frames(tmp_path / "run.gif"))["size"] == (480, 360)
    assert "no window" in fails(
        "competitor", "play", "run", cwd=tmp_path, env=os.environ | {"DISPLAY": ":0"}
    )
    assert sorted(os.listdir(tmp_path)) == ["run", "run.gif"]  # and no log of OpenSim's
