import numpy as np
import pytest

import competitor
from competitor.config import milestones
from competitor.config.milestones import Attempt
from competitor.config.settings import RunSettings
from competitor.errors import SettingsError
from competitor.runs import tables

MILESTONES = ["10@40", "30 @ 1e2"]


@pytest.mark.parametrize(
    ("scores", "total", "fails_at"),
    [
        ([1, 9, 50, 50, 50], 1000, 40),
        ([10, 1, 1, 1, 29], 1000, 100),
        ([10, 30, 1, 1, 1], 1000, None),
        ([10, 1, 1, 1, 29], 199, None),
        ([None, None, 1], 1000, 60),
    ],
)
def test_an_attempt_fails_by_its_best_score_in_the_first_half_of_a_run(scores, total, fails_at):
    attempt, failures = Attempt(), []
    for place, score in enumerate(scores, 1):
        attempt.judge(MILESTONES, 20 * place, score, total)
        failures += [20 * place] * bool(attempt.failed)
    assert min(failures, default=None) == fails_at


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"restart_unless": "10"}, "takes SCORE@STEPS"),
        ({"restart_unless": "ten@5"}, "score of --restart-unless must be a number"),
        ({"restart_unless": "10@0"}, "steps of --restart-unless must be at least 1"),
        ({"restart_unless": "10@5", "validate_episodes": 0}, "needs validation"),
    ],
)
def test_a_milestone_that_cannot_be_judged_is_refused(values, message):
    with pytest.raises(SettingsError, match=message):
        RunSettings.pick(values)


def test_a_restart_has_new_weights_and_no_memory_and_keeps_the_best_agent(tmp_path, capfd):
    small = {"hidden": 16, "warmup": 50, "workers": 1, "reproducible": True, "ace": 0}
    checks = {"validate_interval": 200, "validate_episodes": 1, "max_episode_length": 20}
    plan = {"steps": 900, "restart_unless": "1@400", "stage": "after = 390, actor_lr = 1e-4"}
    run = competitor.train("Pendulum-v1", tmp_path / "run", **plan, **small, **checks)
    assert 800 <= run.status()["stage_began"] < 900  # and not at 400, where it was given up
    assert "".join(capfd.readouterr()).count("starts afresh, as no validation reached 1 ") == 1
    assert run.status()["steps"] == 900
    assert 400 <= run.status()["memory"] <= 500
    warming = [
        row["steps"]
        for row in tables.read(run.path / tables.EPISODES)
        if row["exploration"] == "random"
    ]
    assert {steps // 100 for steps in warming} == {0, 4}
    agents = [competitor.load(run.agent_path(step)) for step in run.snapshots[:4]]
    weights = [agent.policy.members[0].actor["weight1"].ravel() for agent in agents]
    alike = np.diag(np.corrcoef(weights), 1)
    assert min(alike[0], alike[2]) > 0.8 > 0.3 > alike[1]
    assert run.agent().score >= max(agent.score for agent in agents)


@pytest.mark.parametrize(
    ("scores", "number", "total", "fails_at"),
    [
        ([700, 750, 800, 2000], 0, 1e6, 75_000),
        ([700, 750, 900, 900, 900], 0, 1e6, 125_000),
        ([300, 500, 700, 900, 1100], 0, 1e6, None),
        ([1000, 1, 1, 1, 1], 0, 1e6, None),
        ([700] * 6, 1, 1e6, 125_000),
        ([700] * 6, 0, 140_000, None),
    ],
)
def test_an_attempt_that_stalls_low_and_early_fails(scores, number, total, fails_at):
    attempt, failures = Attempt(number), []
    for place, score in enumerate(scores, 1):
        attempt.judge([], 25_000 * place, score, total)
        attempt.watch(1000, total)
        failures += [25_000 * place] * bool(attempt.failed)
    assert min(failures, default=None) == fails_at


@pytest.mark.parametrize(("ratio", "fails_at"), [(4, 75_000), (0.25, 125_000), (0.125, 225_000)])
def test_a_learner_that_makes_few_updates_gets_more_steps_to_rise(ratio, fails_at):
    attempt, step = Attempt(), 0
    while not attempt.failed and step < 250_000:
        attempt.judge([], step := step + 25_000, 700, 10**6)
        attempt.watch(1000, 10**6, ratio)
    assert step == fails_at


def test_a_stall_is_judged_by_the_registered_threshold_unless_the_task_is_changed(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr(milestones, "PATIENCE", 2)  # or 100 steps, at a fiftieth of the updates
    small = {"hidden": 8, "warmup": 50, "workers": 1, "ace": 0, "updates_per_step": 0.01}
    checks = {"validate_interval": 100, "validate_episodes": 1, "reproducible": True}
    env = "InvertedPendulumBulletEnv-v0"
    competitor.train(env, tmp_path / "usual", steps=900, **small, **checks)
    assert "".join(capfd.readouterr()).count("with --stuck-below 475") == 1
    run = competitor.train(env, tmp_path / "cut", steps=60, max_episode_length=9, **small)
    assert run.config.run.stuck_below is None


@pytest.mark.parametrize(("body", "floor"), [("HalfCheetah", 2100), ("Hopper", 1250)])
def test_a_body_with_a_known_poor_gait_must_rise_above_it(tmp_path, body, floor):
    small = {"hidden": 8, "warmup": 10, "workers": 1, "ace": 0, "validate_episodes": 1}
    run = competitor.train(f"{body}BulletEnv-v0", tmp_path / "run", steps=20, **small)
    assert run.config.run.stuck_below == floor
