"""What a run makes of rewards, values and the ends of episodes."""

import gc
import weakref
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from support import ECHO, Heard, curves

import competitor
from competitor.evaluation.validation import Validation
from competitor.memory.priorities import Priorities
from competitor.memory.ring import Ring
from competitor.policy.ace import Ensemble
from competitor.rollout.bout import FELL, Bout
from competitor.rollout.messages import Chunk
from competitor.workers.lane import Done, Lane


def test_centring_leaves_the_best_policy_where_episodes_end_in_a_prize(tmp_path):
    heard, lake = Heard(), {"desc": ["SF", "FG"], "is_slippery": False}
    settings = {"steps": 3000, "validate_interval": 500, "workers": 1, "reproducible": True}
    competitor.train(
        "FrozenLake-v1", tmp_path / "run", env_args=lake, callbacks=[heard], **settings
    )
    assert [(v.score, v.ensemble) for v in heard.validations[1:]] == [(1, 1)] * 5


def test_where_rewards_are_never_positive_neither_is_the_value_shown(tmp_path):
    settings = {"steps": 8000, "workers": 1, "reproducible": True, "validate_episodes": 2}
    run = competitor.train("Pendulum-v1", tmp_path / "run", **settings)
    values = [value for _, value in curves(run)["train/Q"]]
    assert -16.3 / (1 - 0.96) < min(values) < max(values) < 0


@pytest.mark.parametrize(
    ("env", "action", "end"),
    [
        ("CartPole-v1", lambda seen: 0, "fell"),
        ("Pendulum-v1", lambda seen: [0], "timed out"),
        ("MountainCar-v0", lambda seen: 2 * int(seen[1] >= 0), "succeeded"),
        ("MountainCarContinuous-v0", lambda seen: [np.sign(seen[1] + 1e-9)], "succeeded"),
    ],
)
def test_success_a_fall_and_the_time_limit_read_differently(env, action, end):
    bout = Bout(gymnasium.make(env), seed=0)
    while not bout.end:
        bout.step(action(bout.observation))
    assert (bout.end, bout.so_far.fell) == (end, end == "fell")


def test_an_end_that_the_env_calls_a_success_is_counted_as_one(train, toy_farm):
    run = train(ECHO, env_args={"info": {"is_success": True}}, steps=8)
    score = competitor.evaluate(run, episodes=3, farm=toy_farm)
    assert (score["successes"], score["falls"], score["timeouts"]) == (3, 0, 0)


def test_each_stages_memory_is_gone_before_the_next_is_made(train, monkeypatch):
    rings, alive, build = weakref.WeakSet(), [], Ring.__init__

    def counted(ring, *arguments):
        alive.append(len(rings))
        rings.add(ring)
        build(ring, *arguments)

    monkeypatch.setattr(Ring, "__init__", counted)
    gc.disable()
    try:
        train(steps=100, stage=[{"at_step": step} for step in (20, 40, 60, 80)])
    finally:
        gc.enable()
    assert alive == [0] * 5


def test_the_correction_of_priorities_anneals_over_the_whole_run(train, monkeypatch):
    powers, draw = [], Priorities.draw

    def noted(priorities, shape, window, correction, rng):
        powers.append(correction)
        return draw(priorities, shape, window, correction, rng)

    monkeypatch.setattr(Priorities, "draw", noted)
    train(steps=400, priority=0.6, stage=[{"at_step": 200}], reproducible=True)
    assert powers == sorted(powers)
    assert (powers[0], powers[-1]) == pytest.approx((0.4 + 0.6 * 110 / 400, 1))


def test_priorities_are_brought_to_a_new_power_on_resume():
    ring = Ring(10, 1, 1)
    ring.extend(ring.begin(np.zeros(1)), np.zeros((2, 1)), np.zeros(2), np.zeros((2, 1)), False)
    old, new = Priorities(ring, 1), Priorities(ring, 0.5)
    old.state()
    old.judge(np.array([0, 1]), np.array([4, 9]))
    new.restore(old.state())
    assert new.state()["priorities.newest"][:2] == pytest.approx([2, 3], abs=0.01)


def test_a_snapshot_that_has_collapsed_stays_out_of_the_runs_ensemble(copy):
    run = competitor.Run(copy)
    member, validation = run.agent("latest").policy.members[0], Validation(run, print)
    for step, score in ((4000, 100.0), (8000, 10.0), (12_000, 90.0)):
        snapshot = Ensemble([replace(member, step=step)])
        validation.consider(step, lambda snapshot=snapshot: snapshot, last=False)
        while job := validation.next_job():
            validation.record(Done(None, job, [Chunk(None, [], [], [], FELL, score, 1)]))
    assert [one.step for one in run.agent("ensemble").policy.members] == [4000, 12_000]


def test_episodes_of_one_step_are_played_many_to_a_call(train, monkeypatch):
    jobs, submit = [], Lane.submit
    monkeypatch.setattr(Lane, "submit", lambda lane, job: (jobs.append(job), submit(lane, job))[1])
    run = train(ECHO, env_args={"frames": 1}, steps=2000, warmup=2000)
    assert run.status()["episodes"] == 2000
    assert len(jobs) < 100
