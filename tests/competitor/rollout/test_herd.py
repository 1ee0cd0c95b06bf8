"""Many envs in one worker: copies of an env, and vector envs."""

import gymnasium
import numpy as np
import pytest
import toys
from support import LEAKY, SIMS, TARGET, TINY

import competitor
from competitor.learners.ddpg import DDPGSettings
from competitor.learners.ddpg.update import DDPG
from competitor.memory.ring import START, Ring
from competitor.policy.ace import Ensemble, Member
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from competitor.rollout.actors import ActionNoise, Actor, ParameterNoise, Stochastic
from competitor.rollout.chorus import Chorus
from competitor.rollout.herd import Herd
from competitor.rollout.messages import Setup, Start
from competitor.runs import tables
from competitor.runs.recovery import recover
from envfarm import fastenv
from envfarm.envs import catalogue
from envfarm.envs.actions import ActionChoice, ActionScale
from envfarm.envs.flock import Batch
from envfarm.envs.layout import Layout


@pytest.mark.parametrize(
    "actor", [Actor(), ActionNoise(0.1, 0.8), Stochastic(0.1, 0.5), ParameterNoise(0.1)], ids=repr
)
def test_a_chorus_acts_as_its_actors_would_alone(actor):
    deviation = 0.1 if isinstance(actor, Stochastic) else None
    networks = DDPG(DDPGSettings(hidden=8, deviation=deviation), 6, 2, seed=0).networks()
    policy = Ensemble([Member(Normaliser(*np.float32([[1, 0, 2], [2, 1, 3]])), **networks)])
    seen = np.random.default_rng(0).standard_normal((3, 2, 3), np.float32)
    chorus, places = Chorus(4, 2), [0, 1, 3]
    for place in places:
        chorus.begin(place, Start(place, actor if place == 3 else Actor()))
    together = np.array([chorus(policy, places, seen) for _ in range(3000)])
    assert np.abs(together[:, :2] - [policy(seen[0]), policy(seen[1])]).max() < 1e-5
    ours = together[:, 2]
    if isinstance(actor, ParameterNoise):
        assert (ours == ours[0]).all()
        assert 0.01 < np.abs(ours[0] - policy(seen[2])).max() < 0.5
        return
    act = actor.begin(np.random.default_rng(1))
    alone = np.array([act(policy, seen[2]) for _ in range(3000)])
    spread = alone.std(0)
    assert (np.abs(ours.mean(0) - alone.mean(0)) <= 0.3 * spread + 1e-4).all()
    assert ours.std(0) == pytest.approx(spread, rel=0.15, abs=1e-4)
    assert np.diff(ours, axis=0).std(0) == pytest.approx(np.diff(alone, axis=0).std(0), 0.1, 1e-4)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("skip", [1, 3])
def test_a_vector_env_gives_true_transitions_in_every_autoreset_mode(mode, skip):
    pipeline = Pipeline(skip, Layout.record(np.zeros(1)), 1, ActionScale([-1], [1]))
    herd = Herd(Batch(vector := toys.batched(3, mode)), Setup(pipeline))
    last, ends = {}, [0, 0, 0]
    for chunk in (c for _ in range(8) for c in herd.play(None, [Start(0)], 10, float("inf"))):
        assert (chunk.first is None) == (chunk.spare is None) == (chunk.place in last)
        before = last.pop(chunk.place) if chunk.first is None else chunk.first[0]
        assert chunk.first is None or before < skip
        for frame, reward in zip(chunk.frames[:, 0], chunk.rewards, strict=True):
            assert frame == min(before + skip, 4 + chunk.place)
            assert reward == sum(range(int(before) + 1, int(frame) + 1))
            before = frame
        assert chunk.end == ("fell" if before == 4 + chunk.place else "")
        assert set(chunk.actions[:, 0]) <= {a[0] for a in vector.envs[chunk.place].env.actions}
        ends[chunk.place] += bool(chunk.end)
        last |= {} if chunk.end else {chunk.place: before}
    assert min(ends) >= 3


def test_a_run_learns_on_a_vector_env_and_its_agent_is_scored_on_seeds(tmp_path):
    env = f"{SIMS}/toys.py:batched_targets"
    run = competitor.train(env, tmp_path / "run", steps=1500, discount=0.5, ace=0, **TINY)
    assert run.status()["steps"] == run.status()["memory"] == 1500
    scores = [competitor.evaluate(run.path, episodes=3, env=e, workers=1) for e in (None, TARGET)]
    assert scores[0]["returns"] == scores[1]["returns"]
    assert scores[0]["mean"] > -0.7  # random actions get -3.3


def test_copies_give_the_episodes_of_their_seeds_through_faults_and_recycling(tmp_path):
    args = {"trouble": "raise", "chance": 0.1}  # for each episode, so some are all but certain
    settings = TINY | {"validate_episodes": 0, "recycle_episodes": 40, "envs_per_worker": 3}
    run = competitor.train(LEAKY, tmp_path / "run", env_args=args, steps=1200, **settings)
    whole = [row for row in tables.read(run.path / "episodes.csv") if row["end"] == "timed out"]
    assert run.status()["faults"] > 0
    assert len(whole) > 55
    recover(run, memory := Ring(2000, 1, 1))
    rows = memory.rows(0, memory.written)
    following = {before: row for row, before in enumerate(rows["previous"])}
    starts = {rows["frame"][r][0]: r for r in np.flatnonzero(rows["previous"] == START)}
    env = fastenv(catalogue.make(LEAKY, args)[0])
    for episode in whole:
        row = starts[env.reset(seed=episode["seed"])[0][0]]
        for _ in range(10):
            frame, reward, *_ = env.step(rows["action"][row := following[row]])
            assert (frame, reward) == (rows["frame"][row], pytest.approx(rows["reward"][row]))


def test_a_run_that_cannot_use_copies_says_so(train, capsys):
    train(steps=20, envs_per_worker=2, reproducible=True, validate_episodes=0)
    assert "one env at a time with --reproducible" in capsys.readouterr().out


def test_a_part_whose_episode_we_cut_starts_again_or_the_env_is_refused():
    pipeline = Pipeline(1, Layout.record(np.zeros(1)), 1, ActionScale([-1], [1]))
    herd = Herd(Batch(toys.batched(), time_limit=5), Setup(pipeline))
    chunks = herd.play(None, [Start(0)], 60, float("inf"))
    assert {chunk.first[0] for chunk in chunks} == {0}
    ends = {(chunk.place, chunk.length, chunk.end) for chunk in chunks if chunk.end}
    assert ends == {(0, 4, "fell"), (1, 5, "fell"), (2, 5, "timed out")}

    whole = gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="vector_entry_point")
    pipeline = Pipeline(1, Layout.record(np.zeros(4)), 1, ActionChoice(2))
    herd = Herd(Batch(whole, time_limit=3), Setup(pipeline))
    assert sum(len(c.rewards) for c in herd.play(None, [Start(0)], 60, float("inf"))) == 9
    assert "cannot reset one part alone" in str(herd.raised)
