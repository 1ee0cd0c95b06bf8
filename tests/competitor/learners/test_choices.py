"""The learners of discrete actions, against values worked out without them."""

import numpy as np
import pytest
import torch

from competitor.config.config import Config
from competitor.learners.adam import Adam
from competitor.learners.encoder import Encoder
from competitor.learners.learner import View
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Ensemble, Member
from competitor.policy.encoder import encode
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from competitor.tasks.grid import Grid
from competitor.training.loop import heads_for
from envfarm.envs.actions import ActionChoice
from envfarm.envs.layout import Layout
from envfarm.envs.spaces import declared_layout

DISCOUNT = 0.8
SMALL = {"hidden": 32, "layers": 1, "discount": DISCOUNT, "normaliser_steps": 0, "averaging": 50}
LEARNT = SMALL | {"recency": 0, "critic_lr": 5e-3, "tau": 0.1, "batch_size": 64}


def model(env):
    """For each cell and action: the next cell, the reward, and whether it ends."""
    outcomes = []
    for cell, action in np.ndindex(len(env.cells), 4):
        env._place = cell
        outcomes.append(env.step(action)[:3])
    following, rewards, ends = np.array(outcomes).T.reshape(3, -1, 4)
    return following.astype(int), rewards, ends


def value_iteration(env, temperature, log_prior=0):
    following, rewards, ends = model(env)
    q = np.zeros_like(rewards)
    for _ in range(200):
        value = temperature * np.logaddexp.reduce(q / temperature + log_prior, 1)
        q = rewards + DISCOUNT * (1 - ends) * value[following]
    return q


def learnt(envs, updates, **settings):
    """A snapshot from random walks, and the frames of each env's cells."""
    several = len(envs) > 1
    cells = np.eye(len(envs[0].cells), dtype=np.float32)
    tasks = np.eye(len(envs), dtype=np.float32)[:, : len(envs) * several]
    frames = np.array([[np.append(cell, task) for cell in cells] for task in tasks])
    layout = declared_layout(envs[0].observation_space)
    if several:
        layout = Layout.record({"observation": cells[0], "task": tasks[0]})
    rng = np.random.default_rng(0)
    learning = heads_for(Config.of(LEARNT | settings), Pipeline(1, layout, 1, ActionChoice(4)), rng)
    for task, env in [*enumerate(envs)] * 150:
        env._place = rng.choice([cell for cell in range(len(cells)) if cell != env.goal])
        tail = learning.memory.begin(frames[task, env._place])
        for action in rng.uniform(-1, 1, (10, 1, 4)):
            cell, reward, ended, _, _ = env.step(action.argmax())
            frame, reward = frames[task, [cell]], np.array([reward])
            tail = learning.memory.extend(tail, action, reward, frame, ended)
            if ended:
                break
    for _ in range(updates // 10):
        learning.learn(10, 0)
    return learning.snapshot(0).members[0], frames


def table(member, frames, env):
    return np.delete([member.scores(frame[None]) for frame in frames], env.goal, 0)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "dqn", "n_step": 1},
        {"algo": "dqn", "n_step": 1, "double": False, "dueling": False, "target_interval": 20},
        {"algo": "dqn", "n_step": 1, "priority": 0.6},
        {"algo": "soft-q", "n_step": 1, "temperature": 0.3},
        {"algo": "soft-q", "n_step": 3, "temperature": 0.3},
    ],
    ids=str,
)
def test_values_match_value_iteration_on_a_small_grid(settings):
    env = Grid(0, "room")
    member, [frames] = learnt([env], 700, **settings)
    expected = np.delete(value_iteration(env, settings.get("temperature", 1e-6)), env.goal, 0)
    assert table(member, frames, env) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("columns", [1, 2])
def test_distral_finds_each_tasks_policy_under_the_shared_one_which_is_their_average(columns):
    envs, alpha, beta = [Grid(0, "room"), Grid(1, "room")], 0.5, 3
    member, frames = learnt(envs, 700, algo="distral", columns=columns, alpha=alpha, beta=beta)
    shared = Member(member.normaliser, member.shared)
    log_shared = torch.tensor(np.array([shared.scores(f[None]) for f in frames[0]])).log_softmax(1)
    policies = []
    for env, own in zip(envs, frames, strict=True):
        exponent = beta * value_iteration(env, 1 / beta, alpha * log_shared.numpy())
        policies.append((torch.tensor(exponent) + alpha * log_shared).softmax(1).numpy())
        ours = torch.tensor(beta * table(member, own, env)).softmax(1).numpy()
        assert ours == pytest.approx(np.delete(policies[-1], env.goal, 0), abs=0.05)
    both = np.delete(np.arange(len(log_shared)), [env.goal for env in envs])
    assert log_shared.exp().numpy()[both] == pytest.approx(np.mean(policies, 0)[both], abs=0.12)


def build(inputs=2, actions=2, **settings):
    config = Config.of(settings)
    return config.algorithm.load()(config.learner, inputs, actions, 0, "cpu", View())


@pytest.mark.parametrize(("double", "future"), [(True, 2), (False, 7)])
def test_a_double_target_is_the_slow_value_of_the_newest_networks_choice(double, future):
    dqn = build(algo="dqn", double=double, dueling=False, layers=1)
    for tower, values in ((dqn.network, [1, 0]), (dqn.slow, [2, 7])):
        tower.stack.adopt({"weight1": np.float32(0), "bias1": np.float32(values)})
    batch = Batches(*map(torch.tensor, ([[0.0, 0]], [[1.0, -1]], [1.0], [[0.0, 0]], [0.5])))
    assert dqn.target(batch, None).item() == 1 + 0.5 * future


def test_a_dueling_network_is_stored_and_adopted_as_plain_values():
    first, second = (build(actions=3, algo="dqn") for _ in range(2))
    first.network.stack.adopt({"bias2": np.float32([1, -2, 3, 4])})
    member = Member(Normaliser(np.zeros(2), np.ones(2)), **first.networks())
    second.adopt(member)
    seen = torch.tensor([[0.3, -2.0]])
    for dqn in (first, second):
        expected = dqn.q(dqn.network, seen)[0].detach().numpy()
        assert member.scores(seen.numpy()) == pytest.approx(expected, abs=1e-5)


def test_snapshots_vote_by_their_values_or_each_with_the_same_weight():
    def member(values):
        actor = {"weight0": np.zeros((1, 1, 2), np.float32), "bias0": np.float32([[values]])}
        return Member(
            Normaliser(np.zeros(1), np.ones(1)), actor, choice={"temperature": np.zeros(1)}
        )

    members = [member([0, 10]), member([2, 1]), member([2, 1])]
    choices = [
        Ensemble(members, vote)(np.zeros((1, 1))).argmax() for vote in ("mean", "normalised")
    ]
    assert choices == [1, 0]


@pytest.mark.parametrize(
    ("decay", "shares"),
    [("linear", [1, 0.55, 0.1, 0.1]), ("exponential", [1, 0.646, 0.431, 0.222])],
)
def test_epsilon_falls_as_asked(decay, shares):
    s = Config.of({"epsilon_end": 0.1, "epsilon_steps": 100, "epsilon_decay": decay}).learner
    assert [s.epsilon(step) for step in (0, 50, 100, 200)] == pytest.approx(shares, abs=1e-3)


@pytest.mark.parametrize(("clip", "slope"), [(0, [3, 4]), (10, [3, 4]), (1, [0.6, 0.8])])
def test_a_gradient_is_cut_to_its_largest_norm(clip, slope):
    line = torch.nn.Linear(2, 1, bias=False)
    (adam := Adam(line, 0.1)).minimise(line(torch.tensor([3.0, 4.0])).sum(), clip)
    assert dict(adam.tensors())["weight.exp_avg"][0].numpy() * 10 == pytest.approx(slope)


def test_policy_gradient_prefers_the_better_arm_and_its_baseline_learns_the_mean():
    pg, rng = build(algo="pg", hidden=16), np.random.default_rng(0)
    action = rng.uniform(-1, 1, (150, 64, 2)).astype(np.float32)
    seen, reward = np.zeros_like(action), 2 + action.argmax(-1).astype(np.float32)
    values = pg.learn(Batches(seen, action, reward, seen, 0 * reward), rng, Extras()).figures
    assert values["Q"] == pytest.approx(2.5, abs=0.1)
    assert pg.actor(torch.zeros(1, 2))[0, 0].softmax(0)[1] > 0.95


@pytest.mark.parametrize("picture", [(1, 84, 84), (3, 21, 21), (1, 8, 8)])
def test_the_encoder_in_numpy_is_the_encoder_in_torch(picture):
    window = np.random.default_rng(0).integers(0, 256, (2, np.prod(picture)), np.uint8)
    encoder = Encoder(window.size, View(2, picture), torch.Generator().manual_seed(0))
    expected = encoder(torch.tensor(window).view(1, -1))[0].detach().numpy()
    assert expected.any()
    assert encode(encoder.weights(), window / np.float32(255)) == pytest.approx(expected, abs=1e-4)
