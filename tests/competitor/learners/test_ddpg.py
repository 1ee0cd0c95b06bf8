"""What the learner does, on either path."""

import numpy as np
import pytest
import torch

from competitor.errors import SettingsError
from competitor.learners.ddpg import CLASSIC, DDPGSettings
from competitor.learners.ddpg.update import DDPG
from competitor.memory.batches import Batches
from competitor.policy.network import Network

INPUTS, ACTIONS = 3, 2


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=[True, False], ids=["fused", "torch"])
def make(request):
    def make(seed=0, **settings):
        settings = {"hidden": 24, "fused": request.param} | settings
        return DDPG(DDPGSettings(**settings), INPUTS, ACTIONS, seed)

    return make


def random_batches(updates, batch=20, seed=0):
    rng = np.random.default_rng(seed)
    size = updates, batch
    return Batches(
        rng.standard_normal((*size, INPUTS), np.float32),
        rng.uniform(-1, 1, (*size, ACTIONS)).astype(np.float32),
        rng.standard_normal(size, np.float32),
        rng.standard_normal((*size, INPUTS), np.float32),
        rng.choice(np.float32([0, 0.9]), size),
    )


def learn(learner, batches):
    return learner.learn(batches, np.random.default_rng(1)).figures


def assert_same(state, other):
    assert state.keys() == other.keys()
    for name in state:
        np.testing.assert_array_equal(state[name], other[name], err_msg=name)


def by_hand(make, outputs, slow_outputs, **settings):
    """A learner whose critics give these outputs, [critics][quantiles], whatever their input."""
    critics, quantiles = np.shape(outputs)
    learner = make(layers=1, critics=critics, quantiles=quantiles, **settings)
    state = learner.state()
    for suffix, values in (("", outputs), (".slow", slow_outputs)):
        state[f"critics.weight1{suffix}"][:] = 0
        state[f"critics.bias1{suffix}"][:, 0] = values
    learner.restore(state)
    return learner


def one_transition(reward, discount):
    batches = random_batches(1, batch=1)
    return batches._replace(reward=np.float32([[reward]]), discount=np.float32([[discount]]))


def test_two_plain_critics_bootstrap_from_the_lower_slow_one(make):
    learner = by_hand(make, [[1], [5]], [[8], [4]], dropped_quantiles=1, critic_lr=0.1, tau=0.25)
    report = learn(learner, one_transition(reward=2, discount=0.5))
    # The target is 2 + 0.5 * 4, so the errors are -3 and 1. Adam's first step is its rate.
    assert report == pytest.approx({"Q": 3, "critic_loss": (9 + 1) / 2})
    state = learner.state()
    assert state["critics.bias1"].ravel() == pytest.approx([1.1, 4.9])
    assert state["critics.bias1.slow"].ravel() == pytest.approx([6.275, 4.225])


def test_a_terminal_transition_is_worth_its_reward_alone(make):
    learner = by_hand(make, [[1]], [[100]], dropped_quantiles=0)
    assert learn(learner, one_transition(reward=3, discount=0))["critic_loss"] == pytest.approx(4)


def test_quantiles_are_pulled_by_the_lopsided_huber_loss(make):
    learner = by_hand(make, [[0, 1]], [[3, 0.5]], dropped_quantiles=0)
    report = learn(learner, one_transition(reward=0, discount=1))
    # Levels 1/4 and 3/4. Errors -3 and -0.5, then -2 and 0.5; Huber gives 2.5, 1/8, 1.5, 1/8.
    loss = (2.5 / 4 + 0.125 / 4 + 1.5 * 3 / 4 + 0.125 / 4) / 4
    slopes = np.array([-1 / 4 - 0.5 / 4, -3 / 4 + 0.5 / 4]) / 4
    assert report["critic_loss"] == pytest.approx(loss)
    assert learner.state()["critics.bias1.exp_avg"].ravel() == pytest.approx(0.1 * slopes)


def test_the_highest_pooled_quantiles_are_dropped_whichever_critic_gave_them(make):
    learner = by_hand(make, [[0, 0], [0, 0]], [[9, 7], [0.5, 0.5]], dropped_quantiles=2)
    report = learn(learner, one_transition(reward=0, discount=1))
    assert report["critic_loss"] == pytest.approx(0.125 / 2)


def test_with_indifferent_critics_only_the_saturation_penalty_moves_the_actor(make):
    learner = by_hand(
        make, [[0]], [[0]], dropped_quantiles=0, critic_lr=0, actor_delay=1, saturation_penalty=0.3
    )
    batches = one_transition(reward=0, discount=1)
    raw = Network(learner.networks()["actor"])(batches.observation).ravel()
    learn(learner, batches)
    slopes = 0.3 * 2 * raw / ACTIONS
    assert learner.state()["actor.bias1.exp_avg"].ravel() == pytest.approx(0.1 * slopes, rel=1e-4)


def test_the_actor_waits_for_its_delay_across_calls(make):
    learner = make(actor_delay=3)
    moved = []
    for _ in range(6):
        before = learner.networks()["actor"]["bias0"]
        learn(learner, random_batches(1))
        moved.append(not np.array_equal(before, learner.networks()["actor"]["bias0"]))
    assert moved == [False, False, True] * 2
    assert learner.updates == 6


@pytest.mark.parametrize("settings", [{}, CLASSIC], ids=["default", "classic"])
def test_it_learns_the_best_action_and_its_discounted_value(make, settings):
    pace = {"hidden": 32, "actor_lr": 3e-3, "critic_lr": 5e-3, "tau": 0.1, "actor_delay": 1}
    learner = make(**settings | pace | {"dropped_quantiles": 0, "target_noise": 0})
    batches = random_batches(350, batch=48)
    best = 0.5 * np.tanh(batches.observation[..., :ACTIONS])
    reward = 1 - np.square(batches.action - best).sum(-1)
    learn(learner, batches._replace(reward=reward, discount=np.full_like(reward, 0.5)))

    observation = batches.observation[:1]
    action = np.tanh(Network(learner.networks()["actor"])(observation))
    value = Network(learner.networks()["critic"])(np.concatenate([observation, action], -1))
    assert np.abs(action - best[0]).mean() < 0.12
    assert value.mean() == pytest.approx(1 / (1 - 0.5), abs=0.25)


@pytest.mark.parametrize("settings", [{}, CLASSIC], ids=["default", "classic"])
@pytest.mark.parametrize("updates", [0, 3])
def test_a_restored_learner_carries_on_exactly(make, settings, updates):
    learner, restored = make(seed=0, **settings), make(seed=1, **settings)
    learn(restored, random_batches(2, seed=5))
    if updates:
        learn(learner, random_batches(updates))
    state = learner.state()
    report = learn(learner, random_batches(5, seed=2))
    restored.restore(state)
    assert learn(restored, random_batches(5, seed=2)) == report
    assert_same(restored.state(), learner.state())


def test_the_seed_decides_the_weights(make):
    assert_same(make(seed=4).state(), make(seed=4).state())
    assert not np.array_equal(*(make(seed=s).networks()["actor"]["weight0"] for s in (4, 5)))


@pytest.mark.parametrize("layer_norm", [True, False])
def test_the_exported_arrays_compute_what_the_torch_networks_do(make, layer_norm):
    learner = make(layer_norm=layer_norm, layers=3, actor_lr=0.02, critic_lr=0.02)
    batches = random_batches(6)
    learn(learner, batches)
    observation = batches.observation[0]
    both = np.concatenate([observation, batches.action[0]], -1)
    with torch.no_grad():
        raw = learner.actor(torch.from_numpy(observation))
        q = learner.critics(torch.from_numpy(both))[:1].mean(-1, keepdim=True)
    np.testing.assert_allclose(
        Network(learner.networks()["actor"])(observation[None]), raw, atol=1e-5
    )
    np.testing.assert_allclose(Network(learner.networks()["critic"])(both[None]), q, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, CLASSIC], ids=["default", "classic"])
@pytest.mark.parametrize("field", Batches._fields)
def test_a_nan_in_an_earlier_batch_shows_in_the_loss(make, settings, field):
    batches = random_batches(3)
    getattr(batches, field)[0, 7] = np.nan
    assert not np.isfinite(learn(make(**settings), batches)["critic_loss"])


@pytest.mark.parametrize("name", ["actor.weight0", "critics.weight0", "critics.weight0.slow"])
def test_one_diverged_weight_shows_in_the_loss(make, name):
    learner = make(layer_norm=False)
    state = learner.state()
    state[name].flat[0] = np.nan
    learner.restore(state)
    assert not np.isfinite(learn(learner, random_batches(1))["critic_loss"])


@pytest.mark.parametrize("field", Batches._fields)
def test_a_batch_of_the_wrong_shape_is_refused_before_anything_changes(make, field):
    learner, batches = make(), random_batches(2)
    before = learner.state()
    with pytest.raises(ValueError, match="3 inputs and 2 actions"):
        learn(learner, batches._replace(**{field: getattr(batches, field)[..., :1]}))
    assert_same(learner.state(), before)


def test_no_batches_at_all_are_refused(make):
    with pytest.raises(ValueError, match="do not suit"):
        learn(make(), random_batches(0))


def test_dropping_every_quantile_is_refused():
    with pytest.raises(SettingsError, match="below 6"):
        DDPGSettings(critics=2, quantiles=3, dropped_quantiles=6)


def test_arrays_match_torch_whatever_the_sign_of_layer_norms_gains(make):
    learner = make(layers=2, layer_norm=True)
    rng = np.random.default_rng(0)
    state = learner.state()
    for name in ("actor.gain0", "actor.gain1", "actor.shift0", "actor.shift1"):
        state[name][:] = rng.choice([-2, -1e-6, 0, 0.5], state[name].shape)
    learner.restore(state)
    observation = random_batches(1).observation
    raw = learner.actor(torch.from_numpy(observation[0])).detach()
    np.testing.assert_allclose(Network(learner.networks()["actor"])(observation), raw, atol=1e-5)
