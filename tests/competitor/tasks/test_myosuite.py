"""MyoSuite's ids as they are, on the real simulator. scripts/check_myo.sh installs it."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from support import TINY, flags, serving, succeeds

from competitor.memory.symmetry import partners
from competitor.rollout.patterns import matching
from envfarm import Farmer
from envfarm.envs import catalogue

pytest.importorskip("myosuite")

ELBOW = "myoElbowPose1D6MRandom-v0"


def episode(env, seed):
    rng = np.random.default_rng(seed)
    steps = [env.reset(seed=seed)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(rng.uniform(-1, 1, env.action_space.shape).astype(np.float32)))
        info = steps[-1][4]
        info["rwd_dict"] = dict(info["rwd_dict"])  # an OrderedDict arrives as a plain one
    return steps


def test_a_leased_elbow_is_the_local_one_whoever_had_the_slot():
    expected = episode(gymnasium.make(ELBOW), 5)
    assert (len(expected), expected[-1][2:4]) == (101, (False, True))
    with serving(ELBOW) as farm:
        for _ in ("fresh", "used"):
            with Farmer([farm.address]).acq_env(ELBOW) as leased:
                assert data_equivalence(episode(leased, 5), expected, exact=True)
                episode(leased, 6)


def test_the_elbow_trains_at_home_and_scores_the_same_on_a_farm(tmp_path):
    succeeds("competitor", "train", ELBOW, "--out", tmp_path, *flags(**TINY, steps=200))
    words = ["evaluate", tmp_path, "--episodes", 2, "--workers", 1, "--json"]
    here = json.loads(succeeds("competitor", *words))
    assert (here["lengths"], here["faults"]) == ([100, 100], 0)
    assert len(set(here["returns"])) == 2
    with serving(ELBOW) as farm:
        assert json.loads(succeeds("competitor", *words, "--farm", farm.address)) == here


def test_all_of_myosuites_ids_are_listed():
    rows = json.loads(succeeds("competitor", "tasks", "--all", "--json"))
    listed = {row["id"] for row in rows if row["simulator"] == "MyoSuite" and row["installed"]}
    assert listed >= {ELBOW, *(env_id for env_id in gymnasium.registry if env_id[:3] == "myo")}


def test_the_elbow_keeps_to_the_graders_range_and_rehearses_as_it_evaluates(tmp_path):
    run, out = tmp_path / "run", tmp_path / "export"
    succeeds("competitor", "train", ELBOW, "--out", run, *flags(**TINY, steps=200))
    succeeds("competitor", "export", run, "--out", out, "--format", "onnx", "--episodes", 1)
    episodes = ["--episodes", 10, "--seed", 0, "--json"]
    rehearsed = json.loads(succeeds("competitor", "rehearse", out, *episodes))
    evaluated = json.loads(succeeds("competitor", "evaluate", run, "--workers", 1, *episodes))
    assert (rehearsed["clipped"], rehearsed["solved"]) == (0, evaluated["solved"])
    assert rehearsed["returns"] == pytest.approx(evaluated["returns"], rel=1e-3)


def test_the_legs_values_have_their_real_names_and_can_still_be_given_by_place():
    env, observation = catalogue.make("myoLegWalk-v0", {})
    for _ in range(3):
        observation = env.step(np.linspace(-1, 1, 80, dtype=np.float32))[0]
    names, data = env.names(), env.innermost.data
    features = names["observation_names"]
    seen = dict(zip(features, observation, strict=True))
    assert [
        seen["qpos_without_xy.knee_angle_l"],
        seen["muscle_length.soleus_r"],
        seen["feet_heights.talus_l"],
    ] == pytest.approx(
        [
            data.joint("knee_angle_l").qpos[0],
            data.actuator("soleus_r").length[0],
            data.body("talus_l").xpos[2],
        ]
    )
    assert names["action_names"].index("soleus_r") == data.actuator("soleus_r").id
    assert None not in partners(features) + partners(names["action_names"])
    assert len(matching("--drop", "muscle_force", features)) == 80
    assert matching("--keep", "observation[7]", features) == [7]
