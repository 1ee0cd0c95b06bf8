"""Every learner and kind of memory through the one loop, on real farms."""

import json
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
from support import TARGET, curves, serving, succeeds

import competitor
import submissions
from competitor.errors import AgentError, SettingsError
from competitor.evaluation.trial import Rating
from competitor.memory.ring import START, Ring
from competitor.report.writing import write_report
from competitor.runs import tables
from competitor.runs.recovery import recover
from envfarm import EnvfarmError, Farmer, fastenv
from envfarm.envs import catalogue

GRID, BITS, POLE, PONG = "Grid-v0", "BitFlip-v0", "CartPole-v1", "Atari/Pong-v0"
ROOM = {"maze": "room", "max_episode_steps": 10}
SCREEN = ROOM | {"observe_screen": True}
TASKS = ROOM | {"task_args": [{"goal": 0}, {"goal": 3}]}
SMALL = {"hidden": 32, "workers": 1, "reproducible": True, "quiet": True}


@pytest.fixture(scope="module")
def farm():
    with serving(GRID, BITS, POLE, TARGET, capacity=4) as process:
        yield process.address


@pytest.fixture
def train(farm, tmp_path):
    def train(env, args=None, name="run", **settings):
        return competitor.train(env, tmp_path / name, env_args=args, farm=farm, **SMALL | settings)

    return train


@pytest.mark.parametrize(
    ("env", "args", "settings"),
    [
        (POLE, {}, {"priority": 0.6, "window_length": 2}),
        (POLE, {}, {"algo": "soft-q", "vote": "normalised"}),
        (POLE, {}, {"algo": "pg", "updates_per_step": 0.02}),
        (POLE, {}, {"algo": "ddpg", "priority": 0.6}),
        (GRID, TASKS, {"algo": "distral"}),
        (GRID, SCREEN, {"grey": False, "pixels": 12}),
        (GRID, SCREEN, {"algo": "ddpg"}),
        (GRID, SCREEN, {"pixel_differences": True, "window_length": 2}),
        (BITS, {"bits": 4}, {"hindsight": "final", "priority": 0.5, "window_length": 2}),
    ],
    ids=lambda value: str(value)[:45],
)
def test_each_resumes_votes_plays_and_exports_as_it_validated(
    train, farm, env, args, settings, monkeypatch
):
    monkeypatch.setattr(Rating, "trails", lambda *_: False)  # so that both snapshots vote
    quick = {
        "warmup": 50,
        "validate_interval": 100,
        "validate_episodes": 2,
        "updates_per_step": 0.2,
    }
    first = train(env, args, steps=100, **quick | settings).status()
    run = competitor.train(resume=first["run"], steps=200, quiet=True)
    assert run.status()["memory"] == 200
    assert run.status()["updates"] > first["updates"] > 0

    agent, seeds = run.agent("ensemble"), {"episodes": 2, "seed": 1_000_000}
    assert (agent.policy.actors, agent.policy.critics) == (2, 2)
    local = catalogue.make(env, args)[0]
    for played in (local, fastenv(local)):
        returns = [agent.play(played, seed=1_000_000 + k).reward for k in range(2)]
        assert np.mean(returns) == pytest.approx(agent.score)
    out = run.path.with_name("export")
    submissions.export(run, out, pick="ensemble", farm=farm, **seeds)
    assert (out / "model.onnx").exists() == ("window_length" not in settings)
    form = "onnx" if "window_length" not in settings else "python"
    rehearsed = submissions.rehearse(out, format=form, farm=farm, **seeds)
    assert rehearsed["mean"] == pytest.approx(agent.score)

    child = train(env, args, "child", init_from=run, steps=1, validate_episodes=0, **settings)
    window = np.ones((agent.pipeline.window, agent.pipeline.size), np.float32)
    theirs, ours = run.agent().policy.members[-1], child.agent().policy.members[0]
    if ours.choice and not ours.shared:
        assert ours.scores(window) == pytest.approx(theirs.scores(window), rel=0.05, abs=0.05)


@pytest.mark.parametrize("algo", ["dqn", "soft-q", "pg", "ddpg"])
def test_each_learns_to_balance_a_pole(train, farm, algo):
    workers = 2 if algo == "pg" else 1
    settings = {"algo": algo, "workers": workers, "hidden": 64, "validate_interval": 1000, "ace": 0}
    settings |= {"warmup": 500} if algo == "ddpg" else {}
    run = train(POLE, {"max_episode_steps": 200}, steps=15_000, target_reward=180, **settings)
    assert competitor.evaluate(run, farm=farm, workers=1)["mean"] > 140  # chance scores 22


def test_the_grid_is_learnt_from_its_screen_whose_frames_are_stored_as_bytes(train, farm):
    run = train(GRID, SCREEN, steps=3000, target_reward=0.7, validate_interval=500, ace=0)
    assert competitor.evaluate(run, episodes=20, farm=farm, workers=1)["solved"] >= 0.9
    recover(run, memory := Ring(5000, 24 * 24, 4, np.uint8))
    assert set(np.unique(memory.rows(0, 100)["frame"])) == {0, 61, 123, 255}


def test_hindsight_solves_bits_that_are_not_solved_without_it(train, farm):
    settings = {"steps": 4000, "validate_episodes": 0, "epsilon_steps": 1000, "hidden": 128}
    runs = [
        train(BITS, {"bits": 9}, kind, hindsight=kind, **settings) for kind in ("future", "none")
    ]
    scores = [competitor.evaluate(run, episodes=50, farm=farm, workers=1)["solved"] for run in runs]
    assert scores[1] < 0.4 < 0.8 < scores[0]


@pytest.mark.parametrize("strategy", ["future", "final"])
def test_relabelled_goals_were_reached_later_in_the_episode_and_are_rewarded_so(train, strategy):
    run = train(BITS, {"bits": 5}, algo="ddpg", hindsight=strategy, steps=203, warmup=150)
    recover(run, memory := Ring(1000, 15, 5, relabels=(4, 7)))
    rows = memory.rows(0, memory.written)
    starts = np.flatnonzero(rows["previous"] == START)
    assert memory.transitions == 203
    for start, stop in pairwise(starts):
        achieved = rows["frame"][:, :5].tolist()
        for row in range(start + 1, stop):
            for *goal, reward, terminal in rows["relabels"][row].tolist():
                assert goal in achieved[row if strategy == "future" else stop - 1 : stop]
                assert (reward + 1, terminal) == (goal == achieved[row],) * 2


def test_distral_has_a_curve_for_each_task_and_hands_its_shared_policy_to_a_new_one(train, farm):
    settings = {"algo": "distral", "layers": 1, "validate_episodes": 8, "batch_size": 32, "ace": 0}
    run = train(GRID, TASKS, steps=1500, critic_lr=5e-3, **settings)
    episodes = tables.read(run.path / "episodes.csv")
    assert {(row["task"], row["seed"] % 2) for row in episodes} == {(0, 0), (1, 1)}
    assert {f"tasks/{kind}_reward_{t}" for kind in ("train", "validate") for t in (0, 1)} <= set(
        curves(run)
    )
    scored = competitor.evaluate(run, farm=farm, workers=1)
    assert (scored["solved"], list(scored["tasks"])) == (1, ["0", "1"])
    page = write_report(run, run.path.with_name("report.html"), film=False)
    assert "Training return on each task" in page.read_text()

    new = train(GRID, ROOM | {"task_args": [{"goal": 1}]}, "new", init_from=run, steps=1)
    before, after = (one.agent().policy.members[0].shared["weight0"] for one in (run, new))
    assert np.array_equal(before[:, :-2], after[:, :-1])


@pytest.mark.parametrize(
    ("env", "args", "settings", "message"),
    [
        (TARGET, {}, {"algo": "dqn"}, "needs discrete actions.*Use --algo ddpg"),
        (POLE, {}, {"quantiles": 4}, "--quantiles means nothing to --algo dqn.*use --algo ddpg"),
        (POLE, {}, {"algo": "pg", "priority": 0.5}, "--priority means nothing to --algo pg"),
        (POLE, {}, {"algo": "dqn", "noise": 0.1}, "--noise means nothing"),
        (POLE, {}, {"algo": "distral"}, "needs several tasks"),
        (POLE, {}, {"hindsight": "future"}, "needs a goal env"),
        (POLE, {}, {"pixels": 32}, "observe_screen=true"),
        (POLE, {}, {"mirror": True}, "continuous actions"),
        (BITS, {}, {"hindsight": "future", "n_step": 3}, "Use --n-step 1"),
        (BITS, {"observe_screen": True}, {}, "returns a picture"),
        (GRID, {"observe_screen": "no"}, {}, "true or false"),
        (POLE, {}, {"priority": 0.5, "recency": 3}, "--recency has no effect with --priority"),
        (BITS, {"task_args": [{}, {}]}, {"hindsight": "final"}, "within several tasks"),
        (GRID, TASKS, {"stage": "at_step = 5, env_args = {task_args = [{}]}"}, "how many"),
        (GRID, SCREEN, {"keep": "x"}, "no named features"),
        (GRID, {"task_args": [{"maze": "room"}, {}]}, {}, "Task 1 has other spaces"),
        (GRID, {"task_args": 3}, {}, "must list from 1 to 64"),
    ],
)
def test_a_combination_that_cannot_work_is_refused_with_the_reason(
    train, tmp_path, env, args, settings, message
):
    with pytest.raises((SettingsError, EnvfarmError), match=message):
        train(env, args, **settings)
    assert not (tmp_path / "run").exists()


def test_networks_of_two_kinds_neither_vote_together_nor_start_each_other(train, tmp_path):
    runs = [
        train(POLE, {}, algo, algo=algo, steps=1, validate_episodes=0) for algo in ("dqn", "ddpg")
    ]
    with pytest.raises(AgentError, match="cannot vote with"):
        competitor.ensemble(runs, tmp_path / "both.agent")
    with pytest.raises(SettingsError, match="do not suit --algo pg"):
        train(POLE, init_from=runs[1], algo="pg")


def test_an_argument_that_the_operator_did_not_allow_is_refused_within_a_task_too():
    with serving(GRID, allow_args="task_args") as farm, pytest.raises(EnvfarmError, match="maze"):
        Farmer(farm.address).acq_env(args={"task_args": [{"maze": "room"}]})


def test_pong_trains_resumes_and_plays(tmp_path):
    short = {"warmup": 40, "max_episode_length": 30, "validate_episodes": 1}
    run = competitor.train(PONG, tmp_path / "run", steps=60, **SMALL | short)
    run = competitor.train(resume=run, steps=80, quiet=True)
    assert (run.status()["updates"], run.pipeline.pixels.shape) == (10, (1, 84, 84))
    said = succeeds("competitor", "play", run.path, "--video", tmp_path / "pong.gif")
    assert "lasted 30 frames" in said
    assert json.loads(succeeds("competitor", "layout", run.path, "--json"))["features"]


def test_atari_is_learnt_from_clipped_rewards_and_scored_by_true_ones():
    import competitor.tasks  # noqa: F401

    env = gymnasium.make("Atari/MsPacman-v0")
    env.reset(seed=0)
    steps = [env.step(3) for _ in range(120)]
    assert {(reward, info["real_reward"]) for _, reward, _, _, info in steps} == {(0, 0), (1, 10)}


def test_a_resume_is_refused_what_a_new_run_would_be(train):
    run = train(BITS, {"bits": 4}, hindsight="future", steps=10, validate_episodes=0)
    with pytest.raises(SettingsError, match="no other reward"):
        competitor.train(resume=run, steps=20, stage=[{"at_step": 15, "shape": "1"}])


def test_a_memory_of_other_tasks_is_not_inherited(train):
    run = train(GRID, TASKS, algo="distral", steps=10, validate_episodes=0)
    with pytest.raises(SettingsError, match="of other tasks"):
        train(GRID, TASKS | {"task_args": [{}]}, "new", init_from=run, init_memory=True)


def test_policy_gradient_learns_when_more_updates_are_owed_than_steps_have_ended(train):
    settings = {"updates_per_step": 1, "entropy_bonus": 0, "averaging": 0, "validate_interval": 100}
    run = train(BITS, {"bits": 4}, algo="pg", steps=200, **settings)
    first, last = (run.agent(step).policy.members[0].actor for step in run.snapshots)
    assert not np.array_equal(first["weight0"], last["weight0"])
