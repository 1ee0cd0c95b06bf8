"""These run only where there is a GPU."""

import numpy as np
import pytest
import torch
from support import SIMS, TARGET, TINY

import competitor
from competitor.learners.ddpg import TQC, DDPGSettings
from competitor.learners.ddpg.update import DDPG
from competitor.memory.batches import Batches

TWO_GOALS = {"maze": "room", "task_args": [{"goal": 0}, {"goal": 1}]}
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"target_actor": True, "dropped_quantiles": 2, "dropped_for_falls": 4},
        TQC | {"foresight": 3.0, "halve_at": 4},  # whose new rates need new graphs
    ],
    ids=["ddpg", "cautious", "tqc"],
)
def test_replayed_graphs_make_the_updates_that_the_cpu_does(settings):
    rng = np.random.default_rng(0)
    shapes = (4, 32, 5), (4, 32, 2), (4, 32), (4, 32, 5), (4, 32)
    turns = [Batches(*(rng.random(shape, np.float32) for shape in shapes)) for _ in range(3)]
    settings = DDPGSettings.pick(settings | {"hidden": 32, "fused": False})
    states, errors = [], []
    for device in ("cpu", "cuda"):
        learner, rng = DDPG(settings, 5, 2, 0, device), np.random.default_rng(1)
        errors.append(np.stack([learner.learn(batches, rng).errors for batches in turns]))
        states.append(learner.state())
    assert errors[1] == pytest.approx(errors[0], abs=1e-3)
    for name, array in states[0].items():
        assert states[1][name] == pytest.approx(array, abs=2e-4), name


def test_a_run_learns_on_the_gpu_and_moves_to_the_cpu_and_back(tmp_path):
    settings = TINY | {"discount": 0.5, "reproducible": True}
    run = competitor.train(TARGET, tmp_path / "run", steps=1500, device="cuda", **settings)
    assert competitor.evaluate(run)["mean"] > -1
    for steps, device in ((1600, "cpu"), (2000, "cuda")):
        run = competitor.train(resume=run, steps=steps, device=device)
        assert device in run.status()["learner"]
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
        (TARGET, {"algo": "tqc", "heads": 2, "discount": 0.5, "memory_size": 2000}, -1),
    ],
    ids=["dqn", "soft-q", "pg", "distral", "pixels", "hindsight", "mirror", "tqc"],
)
def test_every_learner_learns_on_the_gpu(tmp_path, env, settings, score):
    usual = {"steps": 6000, "workers": 1, "reproducible": True, "device": "cuda"}
    run = competitor.train(env, tmp_path / "run", **usual | settings)
    assert "cuda" in run.status()["learner"]
    assert run.agent().score > score
