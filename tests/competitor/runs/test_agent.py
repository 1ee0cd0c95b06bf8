import pickle
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from support import FIXTURES, TARGET, TINY
from toys import Counter, Target

import competitor
from competitor import storage
from competitor.errors import AgentError, CompetitorError
from envfarm import fastenv

BOUNDS = {"low": [-2, 0], "high": [2, 10]}


def by_hand(agent, env, seed):
    agent.reset()
    observation, _ = env.reset(seed=seed)
    total, over = 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
        total, over = total + reward, terminated or truncated
    return total


def test_validation_evaluation_playback_and_acting_agree(tmp_path):
    settings = {"steps": 400, "action_repeat": 3, "window_length": 3, "validate_interval": 150}
    run = competitor.train(TARGET, tmp_path / "run", env_args=BOUNDS, **settings, **TINY)
    agent, env = competitor.load(run, pick="ensemble"), Target(**BOUNDS)
    assert agent.policy.actors == 3
    seeds = (1_000_000, 1_000_001)  # validation's
    returns = competitor.evaluate(run, pick="ensemble", seed=seeds[0], episodes=2)["returns"]
    assert np.mean(returns) == pytest.approx(agent.score)
    assert [by_hand(agent, env, seed) for seed in seeds] == pytest.approx(returns)
    for played in (env, fastenv(env, 3)):
        assert [agent.play(played, seed=seed).reward for seed in seeds] == pytest.approx(returns)
    assert agent.play(fastenv(env, 3)).length == 10
    every_frame = agent.play(env, seed=seeds[0], action_repeat=1).reward
    assert every_frame == agent.play(fastenv(env, 1), seed=seeds[0]).reward != returns[0]


def test_act_holds_its_action_through_the_skip(trained):
    loaded = competitor.load(trained)
    agent = competitor.Agent(replace(loaded.pipeline, skip=2), loaded.policy, loaded.task)
    actions = [agent.act([n - 2, 2 * n]).tolist() for n in range(4)]
    assert actions[0] == actions[1] != actions[2] == actions[3]


def test_the_agent_answers_across_the_envs_whole_range(trained):
    agent = competitor.load(trained)
    for goal in ([-1.6, 9], [1.6, 1]):
        agent.reset()
        assert agent.act(goal) == pytest.approx(goal, abs=1.2)
    quiet, noisy = (agent.play(Target(**BOUNDS), noise_level=n, seed=0).reward for n in (0, 3))
    assert noisy < quiet - 1


def test_realtime_playback_never_runs_ahead_of_the_clock(trained):
    env = Target(**BOUNDS)
    env.metadata = {"render_fps": 50}
    start = time.monotonic()
    competitor.load(trained).play(env, realtime=True, speed=0.5)
    assert time.monotonic() - start >= 10 / 25


def test_an_env_that_does_not_fit_is_refused(trained):
    agent = competitor.load(trained)
    with pytest.raises(AgentError, match="observation has 1 values, but the layout has 2"):
        agent.play(Counter())
    with pytest.raises(AgentError, match="trained on the actions"):
        agent.play(Target([-1, -1], [1, 1]))
    with pytest.raises(AgentError, match="takes 2 features"):
        agent.play(fastenv(Counter(), 1))
    with pytest.raises(ValueError, match=r"NaN or infinite at observation\[1\]"):
        agent.act([0, np.nan])


def flipped(data):
    return data[:-5] + bytes([data[-5] ^ 1]) + data[-4:]


@pytest.mark.parametrize(
    "damage",
    [
        flipped,
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data.replace(b'frames\\": 1', b'frames\\": 2'),
    ],
)
def test_a_damaged_agent_file_is_named(trained, tmp_path, damage):
    file = tmp_path / "copy.agent"
    file.write_bytes(damage(trained.agent_path("best").read_bytes()))
    with pytest.raises(AgentError, match=r"copy\.agent is damaged"):
        competitor.load(file)


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (pickle.dumps({}), "a pickle, which is never opened.*competitor train"),
        (b"PK\x03\x04" + bytes(40), "a zip, as Stable-Baselines3.*competitor train"),
        ((FIXTURES / "v2/export/model.onnx").read_bytes(), "an ONNX model.*competitor rehearse"),
    ],
    ids=["pickle", "zip", "onnx"],
)
def test_another_tools_file_is_told_apart_from_a_damaged_one(tmp_path, data, what):
    (file := tmp_path / "theirs").write_bytes(data)
    with pytest.raises(AgentError, match=f"theirs is {what}"):
        competitor.load(file)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda specs, arrays: specs["actor"].update(kind="transformer"), "transformer"),
        (lambda specs, arrays: specs["critic"].update(version=7), "version 7"),
        (lambda specs, arrays: specs["actor"].update(dropout=0.1), "dropout"),
        (lambda specs, arrays: arrays.update({"0.actor.skip0": np.zeros(1)}), "skip0"),
        (lambda specs, arrays: arrays.update({"0.gru.weight0": np.zeros(1)}), "gru"),
    ],
)
def test_a_network_or_an_array_that_is_not_known_is_refused_by_name(
    trained, tmp_path, change, name
):
    content, arrays = storage.read_arrays(trained.agent_path("best"), "agent")
    change(content["policy"]["networks"][0], arrays)
    storage.write_arrays(file := tmp_path / "new.agent", "agent", content, arrays)
    with pytest.raises(AgentError, match=f"{name}.*Upgrade"):
        competitor.load(file)


@pytest.mark.parametrize("name", ["pixels", "distral", "stateless"])
def test_old_agents_of_other_kinds_score_what_they_did_then(name):
    file = FIXTURES / f"v2/{name}.agent"
    score = competitor.evaluate(file, episodes=1, seed=1_000_000)["mean"]
    assert score == pytest.approx(competitor.load(file).score)


def test_a_file_from_a_later_release_asks_for_an_upgrade(trained, tmp_path, monkeypatch):
    agent = competitor.load(trained)
    with monkeypatch.context() as later:
        later.setitem(storage._LATER_VERSIONS, "agent", 99)
        agent.save(tmp_path / "later.agent")
    with pytest.raises(CompetitorError, match=r"format version 99.*Upgrade"):
        competitor.load(tmp_path / "later.agent")


def test_farms_and_loaded_agents_import_no_torch(trained):
    script = """
import sys, competitor
competitor.load(sys.argv[1]).act([0, 1])
assert not {"torch", "gymnasium", "Pyro4", "toys"} & set(sys.modules)
from envfarm import Farmer, fastenv
import envfarm.server.worker, envfarm.server.farm, competitor.rollout.program
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script, trained.path]).returncode == 0
