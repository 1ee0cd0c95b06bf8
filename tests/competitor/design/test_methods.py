"""Features, shaping, mirroring, exploration, curricula and distillation, through a real farm."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from limbs import Limbs
from support import SIMS, TARGET, TINY, fails, serving, succeeds

import competitor
import submissions
from competitor.config.config import Config
from competitor.config.settings import RunSettings
from competitor.design.groups import grouped
from competitor.design.selection import select
from competitor.errors import SettingsError
from competitor.learners.device_copy import DeviceCopy
from competitor.memory.ring import Ring
from competitor.memory.symmetry import Symmetry, partners
from competitor.policy.ace import Ensemble
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from competitor.rollout import shaping
from competitor.rollout.actors import ParameterNoise
from competitor.rollout.patterns import matching
from competitor.runs import tables
from competitor.runs.recovery import recover
from competitor.training.demonstrations import decisions_for
from envfarm import EnvfarmError, fastenv
from envfarm.envs.actions import ActionScale
from envfarm.envs.layout import Layout

LIMBS = f"{SIMS}/limbs.py:Limbs"
FEATURES = {"relative": "body_pos.pelvis", "drop": ["body_pos.*[0]", "clock"]}


@pytest.fixture(scope="module")
def farm():
    with serving(LIMBS, capacity=3) as process:
        yield process.address


@pytest.fixture
def train(farm, tmp_path):
    def train(name="run", **settings):
        return competitor.train(LIMBS, tmp_path / name, farm=farm, **TINY | settings)

    return train


def rows(run):
    memory = Ring(10_000, run.pipeline.size, run.pipeline.scale.size)
    recover(run, memory)
    return memory.rows(memory.oldest, memory.written)


def episodes(run):
    return tables.read(run.path / "episodes.csv")


@pytest.mark.parametrize(
    ("pattern", "places"),
    [("a", [0, 1, 2]), ("A.b", [0, 1]), ("*[1]", [1]), ("a*c", [2, 3]), ("*.*", [0, 1, 2, 3])],
)
def test_a_pattern_names_features_or_the_paths_above_them(pattern, places):
    assert matching("--keep", pattern, ["a.b[0]", "a.b[1]", "a.bc", "ab.c"]) == places


def test_memory_holds_the_features_asked_for_and_the_layout_command_lists_them(train, farm):
    run = train(steps=8, differences="body_pos.pelvis[0]", **FEATURES)
    assert run.names == [
        "body_pos.hand_l[1] - body_pos.pelvis[1]",
        "body_pos.hand_r[1] - body_pos.pelvis[1]",
        "body_pos.pelvis[1]",
        "tilt",
        "change of body_pos.pelvis[0]",
    ]
    env, stored = Limbs(), rows(run)
    env.reset(episodes(run)[0]["seed"])
    for step, (frame, action) in enumerate(zip(stored["frame"], stored["action"], strict=True)):
        if step:
            env.step(action)
        assert frame == pytest.approx(
            [*env.hands, 1, -np.diff(env.hands)[0], min(step, 1)], abs=1e-6
        )
    assert run.names[0] in succeeds("competitor", "layout", run.path)
    listed = succeeds("competitor", "layout", LIMBS, "--farm", farm, "--keep", "tilt", "--mirror")
    assert listed.startswith("1 feature\n")
    assert "mirrors -tilt" in listed
    assert "Did you mean tilt" in fails(
        "competitor", "layout", LIMBS, "--farm", farm, "--drop", "tilr"
    )


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=12), st.integers(1, 5))
def test_earlier_features_are_those_of_that_many_decisions_ago_or_else_the_first(values, lag):
    s = RunSettings.pick({"keep": "a", "differences": "b", "earlier": [f"b@{lag}", "A @ 1"]})
    made = Pipeline(1, Layout.record(np.zeros(2)), 1, ActionScale([0], [1]), select("ab", s))
    pipeline = Pipeline.from_data(made.to_data())
    assert pipeline.names == ["a", "change of b", "a @1", f"b @{lag}"]
    sight, past = pipeline.sight(), values[:1] * 5 + values
    for step, value in enumerate(values, 5):
        [seen] = sight.push(np.float32([value, 2 * value]))
        before = past[step - 1]
        assert seen.tolist() == [value, 2 * (value - before), before, 2 * past[step - lag]]


@pytest.mark.parametrize(
    "state", [{"stateless": True}, {"differences": "tilt", "earlier": "tilt@3", "window_length": 2}]
)
def test_features_and_a_narrow_range_act_alike_in_validation_play_and_export(train, farm, state):
    run = train(steps=300, validate_interval=100, action_range="0,1", **FEATURES, **state)
    agent = competitor.load(run, "ensemble")
    for env in (Limbs(), fastenv(Limbs())):
        played = [agent.play(env, seed=seed).reward for seed in (1_000_000, 1_000_001)]
        assert np.mean(played) == pytest.approx(agent.score, abs=1e-5)
    assert np.diff(rows(run)["frame"][:9, 0]).min() >= 0  # hands only ever rise
    out = run.path.with_name("export")
    submissions.export(run, out, pick="ensemble", farm=farm)  # which checks itself on real episodes
    assert (out / "model.onnx").exists() == ("stateless" in state)


def test_a_group_of_actions_has_one_output_in_training_play_and_export(train, farm):
    run = train(steps=300, validate_interval=100, group="*_l, *_r", stateless=True, **FEATURES)
    stored = rows(run)
    assert stored["action"].shape[1] == 1
    moves = np.diff(stored["frame"][:9, :2], axis=0)
    assert moves[:, 0] == pytest.approx(moves[:, 1], abs=1e-6)
    assert moves.std() > 0.01
    agent = competitor.load(run)
    for env in (Limbs(), fastenv(Limbs())):
        played = [agent.play(env, seed=seed).reward for seed in (1_000_000, 1_000_001)]
        assert np.mean(played) == pytest.approx(agent.score, abs=1e-5)
    manifest = submissions.export(run, run.path.with_name("export"), farm=farm)  # which checks it
    assert manifest["shapes"]["action"] == [2]
    assert "1 action\n" in succeeds("competitor", "layout", run.path)


def test_groups_that_only_reorder_the_actions_play_alike_through_a_fastenv(train):
    agent = train(steps=150, group="*_r", **FEATURES).agent()
    assert agent.play(fastenv(Limbs()), seed=1).reward == pytest.approx(
        agent.play(Limbs(), seed=1).reward, abs=1e-5
    )


def test_an_action_joins_the_first_group_that_names_it_and_is_read_back_as_the_groups_mean():
    groups = grouped(["c a*", "ab d"], ["ab", "b", "ac", "c", "d"])
    assert groups == [0, 2, 0, 0, 1]
    scale = ActionScale([0] * 5, [2, 2, 4, 2, 2], groups=groups)
    stages = Pipeline(1, Layout.record(np.zeros(1)), 1, scale).to_data()
    assert stages[-1]["version"] == 2
    scale = Pipeline.from_data(stages).scale
    assert scale([0.5, -1, 0]).tolist() == [1.5, 1, 3, 1.5, 0]
    assert scale.each(np.array([[0.5, -1, 0]]))[0].tolist() == [1.5, 1, 3, 1.5, 0]
    assert decisions_for(scale, np.array([[2, 1, 4, 0.5, 0]])).tolist() == [[0.5, -1, 0]]


def test_shaping_changes_what_is_learnt_from_and_never_a_score(train):
    terms = [
        "0.25",
        "-2 * info.cost.effort",
        "3*square(body_pos.hand_*[1] - 1)",
        "-1 * abs(action)",
    ]
    run = train(steps=4, action_repeat=2, shape=terms, shaper="halved", validate_episodes=1)
    env, real, shaped = Limbs(), 0, []
    env.reset(episodes(run)[0]["seed"])
    for action in rows(run)["action"][1:].repeat(2, axis=0):
        real += (reward := env.step(action)[1])
        shaped.append(reward / 2 + 0.25 - 3 * np.abs(action).sum() + 3 * np.square(env.hands).sum())
    assert rows(run)["reward"][1:] == pytest.approx(np.reshape(shaped, (4, 2)).sum(1), abs=1e-4)
    [episode] = episodes(run)
    assert (episode["real_return"], episode["shaped_return"]) == pytest.approx(
        (real, sum(shaped)), abs=1e-4
    )
    assert run.agent().score == pytest.approx(run.agent().play(Limbs(), seed=1_000_000).reward)


def test_a_shaper_is_found_among_those_installed_on_the_farm(tmp_path, monkeypatch):
    (package := tmp_path / "mine-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[{shaping.GROUP}]\nhalf = limbs:halved\n")
    monkeypatch.syspath_prepend(tmp_path)
    [episode] = episodes(competitor.train(TARGET, tmp_path / "a", steps=10, shaper="half", **TINY))
    assert episode["shaped_return"] == pytest.approx(episode["real_return"] / 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape": "2 * tilt + 1"}, "Write one term"),
        ({"shape": "__import__('os')"}, "Write one term"),
        ({"shape": "info.speed"}, "has no 'speed', only: cost"),
        ({"shaper": "os:system"}, "has no shaper 'os:system' .it has: halved"),
        ({"earlier": "tilt"}, "takes PATTERN@N"),
        ({"earlier": "tilt@65"}, "must be at most 64"),
        ({"group": "nose"}, "matches no action"),
        ({"group": ["*", "*_l"]}, "an earlier group has not taken"),
        ({"mirror": True, "mirror_flip": "nose"}, "matches no action or feature"),
        ({"mirror": True, "mirror_flip": "body_pos.pelvis[1]", **FEATURES}, r"in body_pos.pelvis"),
        ({"drop": "*"}, "leave no feature"),
        ({"relative": "body_pos"}, "names several bodies"),
        ({"mirror": True, "drop": "*hand_l*"}, r"other side for body_pos.hand_r\[0\]"),
        ({"mirror": True, "env_args": {"limp": 0.6}}, r"not symmetric in body_pos.hand_l\[1\]"),
        ({"stage": "env_args = {level = 1}"}, "Stage 1: It needs at_step or at_score"),
        ({"stage": {"at_step": 5, "hidden": 3}}, "no setting 'hidden'"),
        ({"stage": {"at_step": 10**6, "shape": "tilr"}}, "Did you mean tilt"),
    ],
)
def test_a_method_that_cannot_work_says_why_at_the_start(train, settings, message):
    with pytest.raises((SettingsError, EnvfarmError), match=message):
        train(steps=20, **settings)


def test_partners_come_from_the_names_of_sides():
    names = [
        "hip_r[0]",
        "r_heel",
        "hip_l[0]",
        "l_heel",
        "roll",
        "foot",
        "foot_left",
        "arm_r",
        "port",
        "bow",
    ]
    assert partners(names, ["port=bow"]) == [2, 3, 0, 1, 4, 6, 5, None, 9, 8]


@given(st.integers(0, 1000), st.integers(1, 3))
def test_half_of_a_batch_is_that_of_the_mirrored_episode_even_where_it_is_clipped(seed, window):
    rng, symmetry = np.random.default_rng(seed), Symmetry([1, 0, 2], [1, 1, -1], [1, 0], [-1, -1])
    normaliser = Normaliser(*rng.uniform(0.5, 2, (2, 3)).astype(np.float32))
    frames, actions = rng.normal(0, 20, (9, 3)), rng.random((8, 2))
    real, mirrored = Ring(20, 3, 2), Ring(20, 3, 2)
    for ring, seen, done in (
        (real, frames, actions),
        (mirrored, frames[:, [1, 0, 2]] * [1, 1, -1], -actions[:, ::-1]),
    ):
        ring.extend(ring.begin(seen[0]), done, np.zeros(8), seen[1:], False)
    draw = real.draw((1, 4), window, 1, 1, rng)
    halves = [ring.gather(draw, normaliser) for ring in (real, mirrored)]
    for source in (real, DeviceCopy(real, "cpu")):
        batch = source.gather(draw, normaliser, symmetry)
        for found, first, second in zip(batch, *halves, strict=True):
            expected = np.concatenate([first[:, :2], second[:, 2:]], 1)
            assert np.allclose(found.tolist(), expected, atol=1e-5)


def test_a_mirrored_run_finds_its_signs_in_the_simulator_and_learns(train):
    run = train(steps=1500, mirror=True, discount=0.5, reproducible=True, **FEATURES)
    assert competitor.Run(run).symmetry == ([1, 0, 2, 3], [1, 1, 1, -1], [1, 0], [1, 1])
    assert run.agent().score > -2  # keeping still scores -8


def test_pybullets_walker_is_symmetric_by_its_own_names():
    layout = json.loads(
        succeeds("competitor", "layout", "Walker2DBulletEnv-v0", "--mirror", "--json")
    )
    mirrors = {row["name"]: row.get("mirror") for row in layout["features"] + layout["actions"]}
    assert mirrors["joint_vel.leg_joint"] == "joint_vel.leg_left_joint"
    assert (mirrors["foot_left_joint"], mirrors["pitch"]) == ("foot_joint", None)


def test_episodes_mix_the_three_kinds_of_exploration(train):
    shares = {"parameter_noise_share": 0.3, "noiseless_share": 0.2}
    frozen = {"actor_lr": 0, "normaliser_steps": 0, "updates_per_step": 0.01, "warmup": 0}
    run = train(steps=1600, **shares, **frozen, **FEATURES)
    stored, agent = rows(run), run.agent("latest")
    frames, actions = (stored[name].reshape(200, 9, -1) for name in ("frame", "action"))
    plain = np.array([[agent.policy(frame[None]) for frame in episode[:-1]] for episode in frames])
    offsets = actions[:, 1:] - plain
    kinds = np.array([row["exploration"] for row in episodes(run)])
    found = [np.mean(kinds == kind) for kind in ("parameters", "none", "actions")]
    assert found == pytest.approx([0.3, 0.2, 0.5], abs=0.13)
    assert np.abs(offsets[kinds == "none"]).max() < 1e-5

    def jitter(kind):
        return np.diff(offsets[kinds == kind], axis=1).std() / offsets[kinds == kind].std()

    assert jitter("parameters") < 0.6 < 1 < jitter("actions")


def test_parameter_noise_moves_actions_by_its_level(trained):
    policy = Ensemble(competitor.load(trained).policy.members[:1])
    mean, scale = policy.members[0].normaliser
    windows = mean + np.random.default_rng(0).standard_normal((200, 2, 2), np.float32) / scale
    for level in (0.05, 0.3):
        nudged = ParameterNoise(level).begin(np.random.default_rng(1))
        moved = np.array([nudged(policy, window) - policy(window) for window in windows])
        assert np.sqrt(np.mean(moved**2)) == pytest.approx(level, rel=0.3)


def test_a_curriculum_changes_at_a_step_or_a_score_and_resumes_in_its_stage(farm, tmp_path):
    (config := tmp_path / "run.toml").write_text(
        "validate-interval = 200\n[env-args]\nlevel = 0\n"
        "[[stage]]\nat-step = 160\nshape = ['100']\n"
        "[[stage]]\nat-score = -1e3\naction-repeat = 2\n"
        "env-args = {level = 50}\nkeep-memory = true\n"
        "[[stage]]\nat-score = 1\nenv-args = {level = 0}\n"
    )
    run = competitor.train(LIMBS, tmp_path / "run", config=config, farm=farm, steps=160, **TINY)
    assert run.status()["stage"] == 0
    # The score that the second stage waits for is met already, so the first passes at once.
    for steps in (240, 320):
        run = competitor.train(resume=run, config=config, steps=steps)
        assert (run.status()["stage"], run.status()["memory"]) == (2, steps - 160)
    bonuses = [round(row["shaped_return"] - row["real_return"]) for row in episodes(run)]
    assert bonuses == [0] * 20 + [800] * 40
    assert max(row["real_return"] for row in episodes(run)[20:]) < -700
    easy, best = competitor.load(run.path / "stage-1.agent"), run.agent()
    assert (easy.task.args, easy.pipeline.skip) == ({"level": 0}, 1)
    assert (best.task.args, best.pipeline.skip, best.score < -700) == ({"level": 50}, 2, True)
    assert competitor.evaluate(run, pick=160, episodes=1, farm=farm)["mean"] > -100
    with pytest.raises(SettingsError, match="Only later stages can change"):
        competitor.train(resume=run, stage=["at_step = 7"])


def test_a_stage_changes_a_learning_rate_if_the_learner_has_it(train):
    settings = {"steps": 600, "validate_interval": 200, "averaging": 0, "reproducible": True}
    run = train(stage="at_step = 400, actor_lr = 0", **settings)
    first, second, third = (
        np.concatenate([a.ravel() for a in run.agent(step).policy.members[0].actor.values()])
        for step in run.snapshots
    )
    assert abs(second - first).max() > 1e-3
    assert third.tolist() == second.tolist()
    with pytest.raises(SettingsError, match="--actor-lr means nothing to --algo dqn"):
        Config.of({"algo": "dqn", "stage": "at_step = 5, actor_lr = 1e-4"})
    with pytest.raises(SettingsError, match="Stage 1: critic_lr must be at least 0"):
        Config.of({"stage": "at_step = 5, critic_lr = -1"})


def test_a_stage_that_would_break_a_stateless_run_is_refused():
    with pytest.raises(SettingsError, match="--stateless rules out"):
        Config.of({"stateless": True, "stage": "at_step = 5, action_repeat = 2"}).at(1)


def test_a_distilled_actor_is_smaller_and_scores_about_as_its_teacher(trained, tmp_path):
    out = tmp_path / "small.agent"
    words = [trained.path, "--out", out, "--hidden", 16, "--steps", 2000, "--workers", 1, "--json"]
    result = json.loads(succeeds("competitor", "distill", *words))
    before, after = result["before"], result["after"]
    assert "an ensemble of" in result["agent"]
    assert after["weights"] < before["weights"] / 10
    assert after["mean"] > before["mean"] - 0.15 > -1  # random actions score -3.3
    assert competitor.evaluate(out, env=TARGET, episodes=20)["mean"] == after["mean"]


def test_a_mirror_finds_the_sign_of_a_feature_that_starts_anywhere():
    layout = succeeds("competitor", "layout", f"{SIMS}/limbs.py:Cart", "--mirror", "--json")
    assert [row["mirror"] for row in json.loads(layout)["features"]] == ["-place", "-speed"]


def test_after_a_change_of_frame_skip_the_runs_agent_has_the_new_one(train):
    run = train(steps=210, validate_interval=100, stage=[{"at_step": 200, "action_repeat": 2}])
    assert run.agent().pipeline.skip == 2
    assert competitor.load(run.path / "stage-0.agent").pipeline.skip == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stage": [{"at_step": 200, "shaper": "halvd"}]}, "no shaper 'halvd'"),
        ({"shape": "info.cost"}, "not a number. Name one of its keys"),
    ],
)
def test_shaping_that_the_farm_cannot_do_is_refused_before_a_run_is_written(
    train, tmp_path, settings, message
):
    with pytest.raises(EnvfarmError, match=message):
        train(steps=300, **settings)
    assert not (tmp_path / "run").exists()


def test_a_new_run_inherits_neither_state_if_stateless_nor_memory_of_another_reward(train):
    old = train("old", steps=20, differences="tilt", shape="1")
    with pytest.raises(SettingsError, match="--stateless rules out"):
        train(init_from=old, stateless=True)
    with pytest.raises(SettingsError, match="--shape must be"):
        train(init_from=old, init_memory=True, shape="2")
