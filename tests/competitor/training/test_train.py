"""Whole runs, on real farms."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import COUNTER, SIMS, TARGET, TINY, curves, flags, serving, succeeds

import competitor
from competitor.errors import CompetitorError, Diverged, RunError
from competitor.evaluation.validation import Validation
from competitor.memory.ring import Ring
from competitor.policy.ace import Ensemble
from competitor.policy.network import Network
from competitor.rollout.bout import FELL
from competitor.rollout.messages import Chunk
from competitor.runs import tables
from competitor.runs.checkpoints import Checkpoints
from competitor.training.pace import lead
from competitor.workers.lane import Done
from envfarm import EnvfarmError, Farmer


def checkpoint(run):
    """The memory, and the learner's arrays."""
    memory = Ring(10_000, run.pipeline.layout.size, run.pipeline.scale.size)
    return memory, Checkpoints(run, memory).load()[1]


def test_a_pybullet_task_is_solved_through_a_separate_farm_of_one_slot(tmp_path):
    task = "InvertedPendulumBulletEnv-v0"  # solved at 950; at random it scores about 25
    with serving(task) as farm:
        run = competitor.train(
            task,
            tmp_path / "run",
            farm=farm.address,
            steps=40_000,
            target_reward=950,
            warmup=500,
            validate_interval=2000,
            ace=0,
            reproducible=True,
        )
        score = competitor.evaluate(run, episodes=9, farm=farm.address)
        assert Farmer(farm.address).status()[0]["leased"] == 0
    assert run.agent().score >= 950
    assert np.median(score["returns"]) >= 950
    assert run.status()["steps"] < 40_000


def test_a_run_learns_and_counts_what_it_did(trained):
    status = trained.status()
    counts = [status[name] for name in ("steps", "memory", "episodes", "updates", "state")]
    assert counts == [2000, 2000, 200, 1900, "finished"]
    assert competitor.evaluate(trained)["mean"] > -1  # the middle of the range scores -2.5


def test_the_curves_are_written_and_the_best_agent_is_kept(trained):
    scalars = curves(trained)
    learning = {"train/Q", "train/critic_loss", "train/train_reward"}
    assert learning | {"throughput/steps_per_second"} < set(scalars)
    actor, ensemble = dict(scalars["validate/reward"]), dict(scalars["validate/ACE_reward"])
    assert list(actor) == list(ensemble) == trained.snapshots == [400, 800, 1200, 1600, 2000]
    assert competitor.load(trained).score == pytest.approx(max(*actor.values(), *ensemble.values()))
    members = competitor.load(trained, pick="ensemble").policy.members
    assert 1 < len(members) <= 3
    assert {member.step for member in members} == set(sorted(actor, key=actor.get)[-len(members) :])


def test_an_early_snapshot_acts_as_it_did_when_it_was_validated(trained):
    early, late = (competitor.load(trained, pick=pick) for pick in (400, "latest"))
    means = [agent.policy.members[0].normaliser.mean for agent in (early, late)]
    assert not np.array_equal(*means)
    score = competitor.evaluate(trained, pick=400, seed=1_000_000, episodes=2)
    assert score["mean"] == pytest.approx(dict(curves(trained)["validate/reward"])[400])


def test_warm_up_and_noise_cover_the_range_at_a_level_drawn_for_each_episode(tmp_path):
    settings = TINY | {"steps": 2000, "warmup": 1000, "actor_lr": 0, "noise_correlation": 0}
    settings |= {"seed": 1, "reproducible": True}  # ten draws can all be high
    bounds = {"low": [0], "high": [1], "max_episode_steps": 100}  # it raises outside them
    run = competitor.train(COUNTER, tmp_path / "run", env_args=bounds, **settings)
    actions = checkpoint(run)[0].rows(0, 2020)["action"].reshape(20, 101)[:, 1:]
    assert np.histogram(actions[:10], 4, (-1, 1))[0] == pytest.approx([250] * 4, rel=0.25)
    levels = np.diff(actions[10:]).std(1) / 2**0.5
    assert levels.min() < 0.15 < 0.25 < levels.max() < 0.55
    assert run.status()["faults"] == 0


@pytest.mark.parametrize(
    ("args", "limit", "last", "discount"),
    [({}, None, 10, 0.5), ({}, 4, 4, 0.5), ({"fall_at": 3}, None, 3, 0)],
    ids=["the env's time limit", "our own limit", "a fall"],
)
def test_memory_holds_each_true_frame_and_bootstraps_unless_it_fell(
    tmp_path, args, limit, last, discount
):
    settings = TINY | {"steps": 60, "workers": 2, "max_episode_length": limit}
    run = competitor.train(COUNTER, tmp_path / "run", env_args=args, **settings)
    memory = checkpoint(run)[0]
    batches = memory.gather(memory.draw((1, 500), 1, 1, 0.5, np.random.default_rng(0)))
    steps = np.c_[batches.observation[0], batches.next_observation[0], batches.discount[0]]
    inner = [[n, n + 1, 0.5] for n in range(last - 1)]
    assert np.unique(steps, axis=0).tolist() == [*inner, [last - 1, last, discount]]


@pytest.mark.parametrize("trouble", ["nan", "inf reward", "nan real reward", "raise"])
def test_a_fault_cuts_its_episode_and_is_never_a_fall(tmp_path, trouble):
    args = {"trouble": trouble, "chance": 0.15}
    run = competitor.train(TARGET, tmp_path / "run", env_args=args, steps=300, **TINY)
    memory, learner = checkpoint(run)
    rows = memory.rows(0, memory.written)
    assert all(np.isfinite(array).all() for array in [*rows.values(), *learner.values()])
    assert not rows["terminal"].any()
    assert run.status()["faults"] > 0
    assert run.status()["memory"] == 300


def test_a_simulator_that_always_fails_stops_the_run_with_its_error(tmp_path):
    with pytest.raises(CompetitorError, match=r"times in a row.*the integrator gave up"):
        competitor.train(TARGET, tmp_path / "run", env_args={"trouble": "raise"}, **TINY)
    assert competitor.Run(tmp_path / "run").status()["state"] == "failed"


def test_a_diverged_learner_stops_and_keeps_its_last_good_checkpoint(tmp_path):
    run = competitor.train(TARGET, tmp_path / "run", steps=100, critic_lr=1e30, **TINY)
    with pytest.raises(Diverged, match="last good checkpoint is kept"):
        competitor.train(resume=run, steps=1000)
    assert (run.status()["steps"], run.status()["state"]) == (100, "diverged")
    assert all(np.isfinite(array).all() for array in checkpoint(run)[1].values())
    assert np.isfinite(competitor.load(run, pick="latest").act([0.5])).all()
    assert competitor.train(resume=run, steps=200, critic_lr=1e-3).status()["steps"] == 200


def test_classic_ddpg_is_a_setting_of_the_same_learner(tmp_path):
    settings = TINY | {"steps": 2500, "discount": 0.5, "actor_lr": 1e-3, "reproducible": True}
    run = competitor.train(TARGET, tmp_path / "run", algo="classic-ddpg", **settings)
    assert (run.config.learner.critics, run.config.learner.layer_norm) == (1, False)
    assert (run.config.run.recency, run.config.run.averaging) == (0, 0)
    assert competitor.evaluate(run)["mean"] > -1


@pytest.mark.parametrize("ratio", [0.25, 3])
def test_updates_stay_between_the_ratio_and_its_bound(tmp_path, ratio):
    run = competitor.train(
        TARGET, tmp_path / "run", steps=500, updates_per_step=ratio, run_ahead=2, **TINY
    )
    assert 400 * ratio / 2 <= run.status()["updates"] <= 400 * ratio


def test_a_reproducible_run_gives_the_same_weights_whatever_the_timing(tmp_path):
    def weights(name, delay, seed):
        settings = TINY | {"steps": 200, "workers": 2, "validate_interval": 150, "seed": seed}
        run = competitor.train(
            TARGET, tmp_path / name, env_args={"delay": delay}, reproducible=True, **settings
        )
        return checkpoint(run)[1]

    quick, slow = weights("quick", 0, 1), weights("slow", 0.03, 1)  # slow: a chunk takes two calls
    assert all(np.array_equal(quick[name], slow[name]) for name in quick)
    assert not np.array_equal(
        quick["head0.actor.weight0"], weights("other", 0, 2)["head0.actor.weight0"]
    )


@pytest.mark.parametrize("env_id", ["untidy.py:Untidy", "untidy:Untidy-v0"])
def test_an_untidy_simulator_trains_quietly_and_opens_from_anywhere(tmp_path, env_id):
    run = tmp_path / "run"
    settings = flags(**TINY, steps=1500, discount=0.5)
    words = ["train", env_id, "--out", run, "--env-arg", "frames=4", "--env_arg", "label=a_b"]
    said = succeeds("competitor", *words, *settings, "--reproducible", cwd=SIMS)
    assert "stepping" not in said
    assert competitor.Run(run).task.args == {"frames": 4, "label": "a_b"}
    score = json.loads(succeeds("competitor", "evaluate", run, "--json", cwd=tmp_path))
    assert score["mean"] > -80  # the middle of the range scores -200
    assert (score["lengths"], score["falls"]) == ([4] * 10, 0)


def test_a_run_takes_only_its_workers_and_a_full_farm_says_so(tmp_path):
    with serving(TARGET, capacity=2) as farm, Farmer(farm.address).acq_env() as ours:
        ours.reset(seed=0)
        run = competitor.train(TARGET, tmp_path / "run", farm=[farm.address], steps=150, **TINY)
        assert run.status()["steps"] == 150
        with Farmer(farm.address).acq_env(), pytest.raises(EnvfarmError, match="is full"):
            competitor.train(TARGET, tmp_path / "second", farm=farm.address, **TINY)
        assert ours.step([0])[1] < 0


def test_a_new_run_never_overwrites_anything(trained, tmp_path):
    with pytest.raises(RunError, match=r"already holds a run.*--resume"):
        competitor.train(TARGET, trained.path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(RunError, match="not an empty folder"):
        competitor.train(TARGET, tmp_path)


@pytest.mark.parametrize("fall_at", [None, 3])
def test_a_snapshots_critic_gives_the_true_value_in_the_envs_units(tmp_path, fall_at):
    settings = TINY | {"steps": 2500, "discount": 0.5, "reproducible": True}
    run = competitor.train(COUNTER, tmp_path / "run", env_args={"fall_at": fall_at}, **settings)
    [member] = competitor.load(run, pick="latest").policy.members
    seen = np.c_[member.normaliser(np.float32([[0], [1], [2]])), np.zeros(3, np.float32)]
    values = Network(member.critic)(seen[None]).ravel()
    # Frame n pays n. Without a fall, the sum of (n + 1 + k) / 2^k is 2n + 4.
    assert values == pytest.approx([2.75, 3.5, 3] if fall_at else [4, 6, 8], abs=0.25)


def test_heads_learn_from_one_memory_and_vote_together(tmp_path):
    settings = TINY | {"discount": 0.5, "reproducible": True, "validate_interval": 500}
    settings["env_args"] = {"bonus": 1}
    run = competitor.train(
        TARGET, tmp_path / "run", steps=1000, heads=3, ace=7, vote="blend", **settings
    )
    latest = competitor.load(competitor.train(resume=run, steps=1500), pick="latest").policy
    assert (latest.actors, latest.critics, latest.vote) == (3, 3, "blend")
    assert competitor.load(run, pick="ensemble").policy.actors == 6
    goals = np.linspace(-0.8, 0.8, 9, dtype=np.float32).reshape(9, 1, 1)
    answers = np.array([[Ensemble([head])(goal)[0] for goal in goals] for head in latest.members])
    assert np.abs(answers - goals.ravel()).mean(1).max() < 0.15
    assert len(np.unique(answers, axis=0)) == 3


def test_a_run_stops_soon_after_its_target_without_waiting_for_the_interval(tmp_path):
    settings = TINY | {"discount": 0.5, "reproducible": True, "validate_interval": 100_000}
    run = competitor.train(TARGET, tmp_path / "run", steps=20_000, target_reward=-1, **settings)
    assert run.status()["memory"] == run.status()["steps"] < 5000
    assert competitor.evaluate(run, seed=1_000_000, episodes=2)["mean"] == run.agent().score >= -1
    more = run.status()["steps"] + 100
    assert competitor.train(resume=run, steps=more).status()["steps"] == more


@pytest.mark.parametrize(("frames", "ends"), [(6000, [4, 8, 10, 12, 14]), (20_000, [4, 12])])
def test_scouts_are_rare_until_episodes_come_near_the_target(tmp_path, frames, ends):
    """Episodes have 1,000 steps. They earn -1,000, and after that many frames -110."""
    settings = TINY | {"algo": "ddpg", "updates_per_step": 0.01, "validate_interval": 14_000}
    settings |= {"env_args": {"frames": frames}, "steps": 14_000, "reproducible": True}
    competitor.train(f"{SIMS}/toys.py:Improving", tmp_path / "run", target_reward=-100, **settings)
    rows = tables.read(tmp_path / "run" / "episodes.csv")
    assert [int(row["steps"]) // 1000 for row in rows if row["exploration"] == "none"] == ends


def test_a_validation_whose_episodes_mostly_fault_has_no_score(tmp_path):
    args, settings = {"trouble": "nan", "chance": 0.8}, TINY | {"validate_episodes": 20}
    run = competitor.train(TARGET, tmp_path / "run", env_args=args, steps=50, **settings)
    assert 0 < len(competitor.evaluate(run, seed=1_000_000, episodes=20)["returns"]) < 10
    assert (run.default_pick, run.status()["best_score"]) == ("latest", None)


def test_snapshots_between_validations_never_push_out_the_one_they_are_ranked_by(tmp_path):
    plan = {"steps": 490, "validate_interval": 300, "snapshot_interval": 50, "ace": 2}
    run = competitor.train(COUNTER, tmp_path / "run", reproducible=True, **plan, **TINY)
    assert [member.step for member in run.agent("ensemble").policy.members] == [300, 490]


def test_a_scout_that_meets_the_target_during_a_validation_is_validated_next_or_beside_it(
    copy, monkeypatch
):
    run, results = competitor.Run(copy), []
    member = run.agent("latest").policy.members[0]
    validation = Validation(run, results.append)

    def snapshot(step):
        return Ensemble([replace(member, step=step)])

    validation.consider(4000, lambda: snapshot(4000), last=False)
    validation.follow_up(snapshot(4100))
    for _ in range(2):
        while job := validation.next_job():
            validation.record(Done(None, job, [Chunk(None, [], [], [], FELL, 1.0, 1)]))
        validation.consider(9000, lambda: snapshot(9000), last=False)
    assert [result.step for result in results] == [4000, 4100]

    validation.room, jobs = 2, []
    for step in 10_000, 13_000, 16_000, 19_000:  # the first is too near, and the last too many
        validation.follow_up(snapshot(step))
    while job := validation.next_job():
        jobs.append(job)
    for job in reversed(jobs):
        score = job.policy.members[0].step
        validation.record(Done(None, job, [Chunk(None, [], [], [], FELL, score, 1)]))
    assert [(r.step, r.trial.score) for r in results[2:]] == [(s, s) for s in (9e3, 13e3, 16e3)]
    assert validation.best_score == run.agent("best").policy.members[0].step == 16_000

    monkeypatch.setattr(type(run), "current", run.current.resumed({"target_reward": 25_000}))
    validation = Validation(run, results.append)
    validation.room = 1
    for step in 20_000, 30_000:
        validation.follow_up(snapshot(step))
    for job in iter(validation.next_job, None):
        if job.policy.members[0].step == 30_000:  # and the other's episodes hang
            validation.record(Done(None, job, [Chunk(None, [], [], [], FELL, 30_000, 1)]))
    assert (results[-1].step, validation.best_score, validation.busy) == (30_000, 30_000, False)


@pytest.mark.parametrize(
    ("workers", "most_updates", "factor"),
    [(2, 1e8, 2), (31, 1e8, 2), (32, 1e8, 4), (1000, 1e8, 64), (1000, 1e6, 8), (1000, 1e4, 2)],
)
def test_a_large_crew_runs_further_ahead_if_the_run_still_gets_its_updates(
    workers, most_updates, factor
):
    assert lead(2, workers, most_updates) == factor
