"""The stochastic actor, and `--algo tqc`."""

import numpy as np
import pytest
from support import COUNTER, TARGET

import competitor
import submissions
from competitor.learners.ddpg import DDPGSettings
from competitor.learners.ddpg.update import DDPG
from competitor.memory.batches import Batches
from competitor.policy.ace import Ensemble, Member
from competitor.policy.normaliser import Normaliser
from competitor.rollout.settings import NoiseSettings


@pytest.mark.parametrize("deviation", [0.05, 0.2])
def test_its_actions_settle_on_the_best_with_the_deviation_asked_for(deviation):
    """For a reward that is quadratic in the action, the best policy of any entropy is Gaussian."""
    rng, size = np.random.default_rng(0), (6000, 32)
    action, seen = rng.uniform(-1, 1, (*size, 1)), np.zeros((*size, 1))
    batches = Batches(seen, action, -((action[..., 0] - 0.2) ** 2), seen, np.zeros(size))
    settings = DDPGSettings(hidden=32, deviation=deviation, actor_delay=1, saturation_penalty=0)
    learner = DDPG(settings, 1, 1, seed=0)
    learner.learn(batches, rng)
    policy = Ensemble([Member(Normaliser(np.zeros(1), np.ones(1)), **learner.networks())])
    act = learner.explorer(0, NoiseSettings(noise_correlation=0), rng).begin(rng)
    drawn = [act(policy, np.zeros((1, 1))) for _ in range(2000)]
    assert np.std(drawn) == pytest.approx(deviation, rel=0.25)
    assert policy(np.zeros((1, 1))) == pytest.approx([0.2], abs=0.06)


def test_it_learns_resumes_exports_and_is_started_from(train, toy_farm, tmp_path):
    settings = {"discount": 0.5, "reproducible": True}
    run = train(algo="tqc", critic_hidden=48, n_step=1, steps=500, **settings)
    competitor.train(resume=run, steps=1000)
    submissions.export(run, tmp_path / "out", pick="ensemble", farm=toy_farm)
    assert submissions.rehearse(tmp_path / "out", TARGET, format="onnx", farm=toy_farm)["mean"] > -1
    for name, source, algo in (("kin", run, "tqc"), ("file", run.agent_path("best"), "ddpg")):
        heir = train(name=name, init_from=source, steps=110, **settings)
        assert (heir.config.run.algo, heir.config.learner.critic_hidden) == (algo, 48)
        assert heir.agent().score > -1


class Stop:
    def on_turn(self, turn):
        return False


@pytest.mark.parametrize(
    ("change", "algo"),
    [
        ({}, "tqc"),
        ({"action_repeat": 2}, "ddpg"),
        ({"steps": 20_000}, "ddpg"),
        ({"noise": 0.2}, "ddpg"),
        ({"algo": "ddpg"}, "ddpg"),
    ],
)
def test_it_is_the_default_for_a_long_run_of_a_big_body(train, change, algo):
    body = {"low": [-1] * 6, "high": [1] * 6, "max_episode_steps": 1000}
    run = train(COUNTER, env_args=body, callbacks=Stop(), **change)
    assert run.config.run.algo == algo
