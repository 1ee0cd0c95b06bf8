"""These run only where there is a GPU."""

import numpy as np
import pytest
import torch
from support import SIMS, TARGET, TINY

import competitor
from competitor.learners.ddpg import DDPGSettings
from competitor.learners.ddpg.update import DDPG
from competitor.memory.batches import Batches

TWO_GOALS = {"maze": "room", "task_args": [{"goal": 0}, {"goal": 1}]}
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("deviation", [None, 0.1])
def test_replayed_graphs_make_the_updates_that_the_cpu_does(deviation):
    rng = np.random.default_rng(0)
    shapes = (6, 32, 5), (6, 32, 2), (6, 32), (6, 32, 5), (6, 32)
    batches = Batches(*(rng.random(shape, np.float32) for shape in shapes))
    states = []
    for device in ("cpu", "cuda"):
        learner = DDPG(DDPGSettings(hidden=32, deviation=deviation, fused=False), 5, 2, 0, device)
        learner.learn(batches, np.random.default_rng(1))
        states.append(learner.state())
    for name, array in states[0].items():
        assert states[1][name] == pytest.approx(array, abs=1e-3), name


def test_a_run_learns_on_the_gpu_and_resumes_on_the_cpu(tmp_path):
    settings = TINY | {"discount": 0.5, "reproducible": True}
    run = competitor.train(TARGET, tmp_path / "run", steps=1500, device="cuda", **settings)
    assert competitor.evaluate(run)["mean"] > -1
    competitor.train(resume=run, steps=1600, device="cpu")
    assert competitor.evaluate(run, pick="latest")["mean"] > -1


@pytest.mark.parametrize(
    ("env", "settings", "score"),
    [
        ("CartPole-v1", {"algo": "dqn", "priority": 0.6}, 100),
        ("CartPole-v1", {"algo": "soft-q"}, 100),
        ("CartPole-v1", {"algo": "pg", "steps": 30_000}, 100),
        ("Grid-v0", {"algo": "distral", "env_args": TWO_GOALS}, 0),
        ("Grid-v0", {"env_args": {"maze": "room", "observe_screen": True}}, 0),
        ("BitFlip-v0", {"hindsight": "future", "env_args": {"bits": 6}}, -4),
        (f"{SIMS}/limbs.py:Limbs", {"mirror": True, "warmup": 100, "discount": 0.5}, -4),
    ],
    ids=["dqn", "soft-q", "pg", "distral", "pixels", "hindsight", "mirror"],
)
def test_every_learner_learns_on_the_gpu(tmp_path, env, settings, score):
    usual = {"steps": 6000, "workers": 1, "reproducible": True, "device": "cuda"}
    run = competitor.train(env, tmp_path / "run", **usual | settings)
    assert "cuda" in run.status()["learner"]
    assert run.agent().score > score
