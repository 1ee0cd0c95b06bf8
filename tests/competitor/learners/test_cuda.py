"""These run only where there is a GPU."""

import numpy as np
import pytest
import torch
from competitor.learners.ddpg.settings import DDPGSettings
from support import TARGET, TINY

import competitor
from competitor.learners.ddpg.update import DDPG
from competitor.memory.batches import Batches

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_replayed_graphs_make_the_updates_that_the_cpu_does():
    rng = np.random.default_rng(0)
    shapes = (6, 32, 5), (6, 32, 2), (6, 32), (6, 32, 5), (6, 32)
    batches = Batches(*(rng.random(shape, np.float32) for shape in shapes))
    states = []
    for device in ("cpu", "cuda"):
        learner = DDPG(DDPGSettings(hidden=32, fused=False), 5, 2, 0, device)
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
