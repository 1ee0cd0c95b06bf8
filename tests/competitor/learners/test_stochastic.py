"""The stochastic actor, and `--algo tqc`."""

import numpy as np
import pytest
import torch
from support import COUNTER, TARGET, Heard

import competitor
import submissions
from competitor.config.config import Config
from competitor.learners import registry
from competitor.learners.algorithm import Situation
from competitor.learners.ddpg import ALGORITHMS, DDPGSettings
from competitor.learners.ddpg.update import DDPG
from competitor.memory.batches import Batches
from competitor.policy.ace import Ensemble, Member
from competitor.policy.network import Network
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
    for name, source in (("kin", run), ("file", run.agent_path("best"))):
        heir = train(name=name, init_from=source, steps=110, **settings)
        assert (heir.config.run.algo, heir.config.learner.critic_hidden) == ("tqc", 48)
        assert heir.agent().score > -1


def test_batch_normed_critics_fold_into_the_plain_network_that_an_agent_holds():
    learner = DDPG(DDPGSettings(hidden=16, batch_norm=True, gate_pace=20), 3, 1, seed=0)
    rng, size = np.random.default_rng(0), (1500, 64)
    seen, action = rng.normal(size=(*size, 3)), rng.uniform(-1, 1, (*size, 1))
    learner.learn(
        Batches(seen, action, 3 * seen[..., 0] - action[..., 0], seen, np.zeros(size)), rng
    )
    probes = np.float32([[[1, 0, 0, 0.5], [-1, 1, 0, 0], [0, 0, 1, -1]]])
    values = Network(learner.networks()["critic"])(probes)[0, :, 0]
    assert values == pytest.approx([2.5, -3, 1], abs=0.25)
    assert values == pytest.approx(
        learner.critics(torch.tensor(probes))[0].mean(1).tolist(), abs=1e-3
    )
    gates = learner.state()["critics.gate"][:, 0]
    assert (gates[:, 1:3] < gates[:, :1] - 1).all()  # the two features that say nothing


@pytest.mark.parametrize("last_reward", [-1, 1])
def test_it_is_wary_only_where_episodes_end_in_a_loss(last_reward):
    """A state that pays 0 or 2 by chance, and follows itself at a discount of 0.5, is worth 2."""
    rng, size = np.random.default_rng(0), (1500, 64)
    ends = rng.random(size) < 0.02
    seen, reward = ends[..., None] * 1.0, np.where(ends, last_reward, rng.choice([0, 2], size))
    batches = Batches(
        seen, rng.uniform(-1, 1, (*size, 1)), reward, 0 * seen, np.where(ends, 0, 0.5)
    )
    learner = DDPG(DDPGSettings(hidden=16, dropped_for_falls=16), 1, 1, seed=0)
    learner.learn(batches, rng)
    found = Network(learner.networks()["critic"])(np.zeros((1, 1, 2), np.float32)).item()
    assert (found < 1.7) if last_reward < 0 else found == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(("stray", "bound"), [(-50, -3), (50, 4)])
def test_values_that_no_rewards_could_give_do_not_reach_the_targets(fused, stray, bound):
    """Going on pays 2 at a discount of a half, which is at most 4. An end costs 3."""
    seen = np.zeros((1, 2, 1), np.float32)
    batches = Batches(seen, seen, np.float32([[2, -3]]), seen, np.float32([[0.5, 0]]))
    for bounded, target in ((True, bound), (False, 2 + stray / 2)):
        learner = DDPG(DDPGSettings(hidden=4, bounded=bounded, fused=fused), 1, 1, seed=0)
        state = learner.state()
        for copy, value in (("", 0), (".slow", stray)):
            state[f"critics.weight2{copy}"][:], state[f"critics.bias2{copy}"][:] = 0, value
        learner.restore(state)
        errors = learner.learn(batches, np.random.default_rng(0)).errors
        assert errors[0] == pytest.approx([abs(target), 3])


def test_batches_may_be_tensors_that_numpy_cannot_read_as_on_a_gpu(monkeypatch):
    seen = torch.zeros(1, 2, 1)
    batches = Batches(seen, seen, torch.tensor([[2.0, -3]]), seen, torch.tensor([[0.5, 0]]))
    settings = ALGORITHMS["tqc"].defaults | {"dropped_for_falls": 2, "fused": False}
    learner = DDPG(DDPGSettings.pick(settings), 1, 1, seed=0)
    monkeypatch.setattr(torch.Tensor, "__array__", lambda *_: pytest.fail("read"))
    learner.learn(batches, np.random.default_rng(0))
    assert learner.bounds.tolist() == [-3, 4]


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(("wary", "future", "way"), [(True, 2, -1), (False, 4, 1)])
def test_a_wary_learner_goes_by_its_lowest_critic(fused, wary, future, way):
    """One critic says 2 - action, and the other 6 + 3 * action. The actor starts at 0."""
    own = {"hidden": 1, "layers": 1, "layer_norm": False, "target_noise": 0, "actor_delay": 1}
    learner = DDPG(DDPGSettings(**own, critic_lr=0, wary=wary, fused=fused), 1, 1, seed=0)
    state = learner.state()
    state["actor.weight1"][:] = state["actor.bias1"][:] = 0
    for copy in ("", ".slow"):  # whose hidden unit is 1 + action
        state[f"critics.weight0{copy}"][:], state[f"critics.bias0{copy}"][:] = [[0], [1]], 1
        state[f"critics.weight1{copy}"][:], state[f"critics.bias1{copy}"][:] = [[[-1]], [[3]]], 3
    learner.restore(state)
    zero = np.zeros((1, 1, 1), np.float32)
    batches = Batches(zero, zero, zero[0], zero, zero[0] + 0.5)
    assert learner.learn(batches, np.random.default_rng(0)).errors == pytest.approx(4 - future / 2)
    assert np.sign(learner.state()["actor.bias1"]) == way


def test_the_learning_rates_halve_three_times():
    batches = Batches(*(np.ones((1, 8, *width)) for width in ((1,), (1,), (), (1,), ())))
    moves = []
    for done in (0, 10, 30, 90, 1000):
        learner = DDPG(DDPGSettings(hidden=4, halve_at=10), 1, 1, seed=0)
        learner.updates, before = done, learner.state()["critics.bias2"]
        learner.learn(batches, np.random.default_rng(0))
        moves.append(np.abs(learner.state()["critics.bias2"] - before).max())
    assert moves == pytest.approx(1e-3 / np.array([1, 2, 4, 8, 8]), rel=0.01)  # Adam's first step


def test_held_random_actions_find_the_mountain_cars_goal_with_no_flags(tmp_path):
    heard = Heard()
    heard.on_turn = lambda turn: turn.updates == 0
    options = {"workers": 1, "reproducible": True, "callbacks": heard}
    competitor.train("MountainCarContinuous-v0", tmp_path / "run", **options)
    assert sum(episode.end == "succeeded" for episode in heard.episodes) >= 3


class Stop:
    def on_turn(self, turn):
        return False


@pytest.mark.parametrize(
    ("change", "algo"),
    [
        ({}, "tqc"),
        ({"action_repeat": 4}, "ddpg"),
        ({"steps": 20_000}, "ddpg"),
        ({"noise": 0.2}, "ddpg"),
        ({"algo": "ddpg"}, "ddpg"),
    ],
)
def test_it_is_the_default_for_a_long_run_of_a_big_body(train, change, algo):
    body = {"low": [-1] * 6, "high": [1] * 6, "max_episode_steps": 1000}
    run = train(COUNTER, env_args=body, callbacks=Stop(), **change)
    assert run.config.run.algo == algo


def test_a_long_run_gets_a_wider_critic_and_keeps_it_when_its_steps_change(train):
    body = {"low": [-1] * 8, "high": [1] * 8, "max_episode_steps": 1000}
    run = train(COUNTER, env_args=body, steps=1_000_000, callbacks=Stop())
    competitor.train(resume=run.path, steps=60_000, callbacks=Stop())
    learner = competitor.Run(run.path).config.learner
    assert (learner.critic_hidden, learner.halve_at) == (256, 120_000)
    assert "critic_hidden" not in registry.find("tqc").suits(Situation(8, 1000, 900_000, (), 0))


def test_on_farms_it_is_the_default_for_a_small_walker_too():
    tqc, walker = registry.find("tqc"), Situation(3, 500, 20_000, (), workers=2)
    assert tqc.claims(walker)
    for change in {"workers": 0}, {"actions": 2}, {"decisions": 250}, {"given": ["noise"]}:
        assert not tqc.claims(walker._replace(**change))
    ours, plain = Config.of({"algo": "tqc"}, tqc.suits(walker)).learner, Config.of({}).learner
    assert (ours.discount, ours.n_step, ours.deviation) == (plain.discount, 1, 0.15)


@pytest.mark.parametrize(
    ("change", "algo", "skip"),
    [
        ({}, "tqc", 1),
        ({"action_repeat": 1}, "tqc", 1),  # which does not make it a big body
        ({"action_repeat": 2}, "tqc", 2),
        ({"noise": 0.2}, "tqc", 1),  # so that a sweep over it compares one learner
        ({"steps": 200_000}, "ddpg", 2),
        ({"algo": "ddpg"}, "ddpg", 2),
    ],
)
def test_a_long_run_of_a_small_walker_decides_at_every_frame(tmp_path, capsys, change, algo, skip):
    options = {"callbacks": Stop(), "workers": 1, **change}
    run = competitor.train("Walker2DBulletEnv-v0", tmp_path / "run", **options)
    learner = run.config.learner
    assert (run.config.run.algo, run.pipeline.skip) == (algo, skip)
    said = "decides at every frame" in "".join(capsys.readouterr())
    assert said == (skip == 1 and "action_repeat" not in change)
    assert (learner.deviation, learner.wary, learner.foresight > 0) == (None, False, algo == "tqc")


def test_pybullets_humanoid_is_a_big_body_that_decides_at_every_frame(tmp_path):
    run = competitor.train("HumanoidBulletEnv-v0", tmp_path / "run", callbacks=Stop(), workers=1)
    assert (run.config.run.algo, run.pipeline.skip, run.config.learner.wary) == ("tqc", 1, True)


def test_a_crowd_on_farms_calms_ddpg_but_leaves_hindsight_its_one_step():
    few, many = (Situation(3, 500, 10**6, (), workers) for workers in (15, 16))
    suits = registry.find("ddpg").suits
    calmed = Config.of({"discount": 0.9}, suits(many)).learner
    assert (suits(few), calmed.n_step, calmed.discount) == ({}, 3, 0.9)
    given = {"hindsight": "future"}
    for algo, body in {"ddpg": many, "tqc": Situation(17, 1000, 10**6, (), 16)}.items():
        suggested = registry.find(algo).suits(body._replace(given=given))
        assert Config.of(given | {"algo": algo}, suggested).learner.n_step == 1
        assert Config.of({"hindsight": "none", "algo": algo}, suggested).learner.n_step == 3


@pytest.mark.parametrize("fused", [True, False])
def test_critics_with_foresight_learn_each_change_beside_the_value(fused):
    """The action moves the first feature a little, and pays 1 more than itself."""
    rng, size = np.random.default_rng(0), (300, 64)
    seen, action = rng.standard_normal((*size, 2), np.float32), rng.uniform(-1, 1, (*size, 1))
    then = seen + action * [0.1, 0]
    arrays = seen, action, 1 + action[..., 0], then, np.zeros(size)
    learner = DDPG(DDPGSettings(hidden=32, foresight=3, critic_lr=5e-3, fused=fused), 2, 1, seed=0)
    learner.learn(Batches(*(array.astype(np.float32) for array in arrays)), rng)
    asked = torch.tensor([[0.3, -0.2, 0.5]])
    guesses = learner.critics(asked)[:, 0, -2:].detach().numpy()
    assert guesses == pytest.approx(np.array([[0.5 * 3**0.5, 0]] * 2), abs=0.15)  # of 0.1 / √3
    critic = learner.networks()["critic"]
    value = Network(critic)(asked.numpy()[None]).item()
    assert value == pytest.approx(1.5, abs=0.15)

    heir = DDPG(learner.settings, 2, 1, seed=1)
    heir.adopt(Member(None, learner.networks()["actor"], critic))
    outputs = heir.critics(asked)[0, 0].tolist()
    assert outputs == pytest.approx([value] * 16 + [0, 0], abs=1e-5)


def test_a_run_that_starts_from_its_agent_file_has_it_as_its_learner(tmp_path):
    options = {"callbacks": Stop(), "workers": 1, "init_from": "zoo:HalfCheetahBulletEnv-v0"}
    run = competitor.train("HalfCheetahBulletEnv-v0", tmp_path / "run", **options)
    assert (run.config.run.algo, run.pipeline.skip, run.config.learner.discount) == ("tqc", 1, 0.97)


@pytest.mark.parametrize(
    ("actions", "rate", "view"),
    [(3, 60, (0.985, 2)), (3, 125, (0.99, 3)), (6, 60, (0.97, 2)), (8, 60, (0.98, 3))],
)
def test_hoppers_and_ants_look_further_ahead_than_walkers(actions, rate, view):
    found = ALGORITHMS["tqc"].suits(Situation(actions, 1000, 10**6, (), rate=rate, finer=2))
    learner = Config.of({"algo": "tqc"}, found).learner
    assert (learner.discount, learner.n_step) == view
