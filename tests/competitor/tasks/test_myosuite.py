"""MyoSuite's ids as they are, on the real simulator. scripts/check_myo.sh installs it."""

import json
from ctypes.util import find_library

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from support import QUIRKS, TINY, flags, serving, succeeds

import competitor
import competitor.tasks
import submissions
from competitor.config.milestones import Attempt
from competitor.memory.symmetry import partners
from competitor.rollout.patterns import matching
from envfarm import Farmer
from envfarm.embedded import EmbeddedFarm
from envfarm.envs import catalogue
from envfarm.envs.seat import seat_of

pytest.importorskip("myosuite")

ELBOW = "myoElbowPose1D6MRandom-v0"
CHASE = "myoChallengeChaseTagFBVs-v0"


def episode(env, seed):
    rng = np.random.default_rng(seed)
    steps = [env.reset(seed=seed)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(rng.uniform(-1, 1, env.action_space.shape).astype(np.float32)))
        info = steps[-1][4]
        info["rwd_dict"] = dict(info["rwd_dict"])  # an OrderedDict arrives as a plain one
    return steps


def test_a_leased_elbow_is_the_local_one_whoever_had_the_slot():
    expected = episode(gymnasium.make(ELBOW), 5)
    assert (len(expected), expected[-1][2:4]) == (101, (False, True))
    with serving(ELBOW) as farm:
        for _ in ("fresh", "used"):
            with Farmer([farm.address]).acq_env(ELBOW) as leased:
                assert data_equivalence(episode(leased, 5), expected, exact=True)
                episode(leased, 6)


def test_the_elbow_trains_at_home_and_scores_the_same_on_a_farm(tmp_path):
    succeeds("competitor", "train", ELBOW, "--out", tmp_path, *flags(**TINY, steps=200))
    words = ["evaluate", tmp_path, "--episodes", 2, "--workers", 1, "--json"]
    here = json.loads(succeeds("competitor", *words))
    assert (here["lengths"], here["faults"]) == ([100, 100], 0)
    assert len(set(here["returns"])) == 2
    with serving(ELBOW) as farm:
        assert json.loads(succeeds("competitor", *words, "--farm", farm.address)) == here


def test_all_of_myosuites_ids_are_listed():
    rows = json.loads(succeeds("competitor", "tasks", "--all", "--json"))
    listed = {row["id"] for row in rows if row["simulator"] == "MyoSuite" and row["installed"]}
    assert listed >= {ELBOW, *(env_id for env_id in gymnasium.registry if env_id[:3] == "myo")}


def test_the_elbow_keeps_to_the_graders_range_and_rehearses_as_it_evaluates(tmp_path):
    run, out = tmp_path / "run", tmp_path / "export"
    succeeds("competitor", "train", ELBOW, "--out", run, *flags(**TINY, steps=200))
    succeeds("competitor", "export", run, "--out", out, "--format", "onnx", "--episodes", 1)
    episodes = ["--episodes", 10, "--seed", 0, "--json"]
    rehearsed = json.loads(succeeds("competitor", "rehearse", out, *episodes))
    evaluated = json.loads(succeeds("competitor", "evaluate", run, "--workers", 1, *episodes))
    assert (rehearsed["clipped"], rehearsed["solved"]) == (0, evaluated["solved"])
    assert rehearsed["returns"] == pytest.approx(evaluated["returns"], rel=1e-3)


def test_the_legs_values_have_their_real_names_and_can_still_be_given_by_place():
    env, observation = catalogue.make("myoLegWalk-v0", {})
    for _ in range(3):
        observation = env.step(np.linspace(-1, 1, 80, dtype=np.float32))[0]
    names, data = env.names(), env.innermost.data
    features = names["observation_names"]
    seen = dict(zip(features, observation, strict=True))
    assert [
        seen["qpos_without_xy.knee_angle_l"],
        seen["muscle_length.soleus_r"],
        seen["feet_heights.talus_l"],
    ] == pytest.approx(
        [
            data.joint("knee_angle_l").qpos[0],
            data.actuator("soleus_r").length[0],
            data.body("talus_l").xpos[2],
        ]
    )
    assert names["action_names"].index("soleus_r") == data.actuator("soleus_r").id
    assert None not in partners(features) + partners(names["action_names"])
    assert len(matching("--drop", "muscle_force", features)) == 80
    assert matching("--keep", "observation[7]", features) == [7]


@pytest.mark.parametrize(
    ("words", "count", "first"),
    [
        ((), 28, "addbrev_r addlong_r addmagDist_r and 4 more"),
        (("--group", ""), 80, "addbrev_r"),
        (("--wrapper", f"{QUIRKS}:halved"), 40, "action[0]"),
    ],
)
def test_a_walkers_muscles_are_grouped_unless_it_is_lifted_or_a_wrapper_replaces_them(
    words, count, first
):
    listed = succeeds("competitor", "layout", "myoFatiLegWalk-v0", *words, "--json")
    actions = json.loads(listed)["actions"]
    assert (len(actions), actions[0]["name"]) == (count, first)


def test_in_chase_tag_a_fallen_runner_plays_on_and_the_tag_is_over_the_ground():
    env = catalogue.make("competitor.tasks.chase_tag:ChaseTag", {"envfarm.player": "agent_0"})[0]
    seat, data, rest = seat_of(env), env.innermost.data, np.zeros(354, np.float32)
    seat.opponent = seat.scripts["idle"]
    assert env.innermost.max_episode_steps == 1000
    for seed, role, outcome in ((0, [1, 0], -1), (1, [0, 1], 1)):  # the chaser's fall ends it
        assert env.reset(seed=seed)[0][-2:].tolist() == role
        while not (step := env.step(rest))[2]:
            pass
        assert (step[4]["outcome"], step[4]["upright"]) == (outcome, False)
    env.reset(seed=0)
    ours, theirs = (data.joint(f"a{place}_root").qpos for place in (0, 1))
    theirs[2] = 0.5
    assert not env.step(rest)[2]
    theirs[:3] = np.add(ours[:3], [0.45, 0, 2])
    _, _, terminated, _, info = env.step(rest)
    assert (terminated, info["tagged"], info["outcome"]) == (True, True, 1)


@pytest.fixture(scope="module")
def chase_farm():
    """Shared, as the model takes ten seconds to build."""
    with serving(CHASE) as process:
        yield process.address


def test_chase_tag_trains_by_its_bare_id_and_rehearses_in_the_graders_format(chase_farm, tmp_path):
    run, out = tmp_path / "run", tmp_path / "export"
    farm = {"farm": chase_farm}
    short = {"steps": 60, "warmup": 40, "validate_episodes": 0, "memory_size": 1000}
    competitor.train(CHASE, run, **TINY | short, **farm)
    manifest = submissions.export(run, out, format="onnx", episodes=1, **farm)
    assert manifest["shapes"] == {"obs": [546], "action": [354]}
    report = submissions.rehearse(out, opponent=out / "model.onnx", **farm)
    assert report["clipped"] == 0
    assert report["game"]["roles"] == {
        "chase": {"wins": 0, "losses": 3, "draws": 0},
        "evade": {"wins": 3, "losses": 0, "draws": 0},
    }
    # The bodies face each other, and from their own headings they see the same.
    pipeline, seen = competitor.load(run).pipeline, []
    with Farmer([chase_farm]).acq_env(CHASE, timeout=10) as env:
        for seed in (0, 3):  # each as the chaser
            env.reset(seed=seed)
            flat = [env.step(np.full(354, 0.2, np.float32))[0] for _ in range(5)][-1]
            seen.append((flat[:-9], pipeline.sight().push(flat)[0][:-9]))
    assert seen[0][0] != pytest.approx(seen[1][0], abs=0.1)
    assert seen[0][1] == pytest.approx(seen[1][1], abs=0.01)


def test_practice_has_the_games_body_and_observation():
    practice = gymnasium.make("ChaseTagPractice-v0", strides=0, evading=0)
    game = catalogue.make("competitor.tasks.chase_tag:ChaseTag", {"envfarm.player": "agent_0"})[0]
    seat_of(game).opponent = seat_of(game).scripts["idle"]
    practice.reset(seed=0), game.reset(seed=0)
    for action in np.random.default_rng(0).random((25, 354), np.float32):
        ours, theirs = practice.step(action)[0], game.step(action)[0]
    assert ours[:-9] == pytest.approx(theirs[:-9], abs=1e-3)
    assert ours[-2:].tolist() == theirs[-2:].tolist()
    assert ours[-8] < -1 > theirs[-8]  # the other is ahead in both
    rewards = [practice.step(0 * action)[1:3] for _ in range(60)]
    assert next(reward for reward, fell in rewards if fell) < -15


def test_practice_pays_a_runner_for_leaving_a_point_that_follows():
    practice = gymnasium.make("ChaseTagPractice-v0", strides=1, evading=1)
    seen = practice.reset(seed=0)[0]
    assert seen[-2:].tolist() == [0, 1]
    assert seen[-8] > 1  # behind, as the body strides towards -y
    before = seen[1]
    seen, reward, *_, info = practice.step(np.zeros(354))
    assert info["metres"] == pytest.approx(before - seen[1], rel=0.3)
    assert reward > 0.8  # standing still would earn 0.6 at most
    assert (seen[-6:-4] + seen[-12:-10]) @ seen[-9:-7] < 0  # the point's own velocity


@pytest.mark.skipif(not find_library("EGL"), reason="needs libegl1")
def test_a_picture_of_practice_shows_the_point_as_a_red_ball():
    arguments = {"render_mode": "rgb_array"}
    with EmbeddedFarm("ChaseTagPractice-v0", arguments, 1) as farm, farm.farmer().acq_env() as env:
        env.reset(seed=0)
        red, green, _ = env.render().T
    assert ((red > 100) & (green < 10)).sum() > 150


def test_the_zoos_chaser_tags_a_body_that_does_nothing(chase_farm, tmp_path):
    options = {"farm": chase_farm, "episodes": 2}
    entry = {"env": CHASE, "action_repeat": 1, "format": "onnx", "episodes": 1}
    submissions.export("zoo:ChaseTagPractice-v0", tmp_path, **options | entry)
    report = submissions.rehearse(tmp_path, opponent="idle", **options)
    assert (report["wins"], report["clipped"]) == (2, 0)


def test_the_zoos_legs_walk_ten_metres_from_a_random_start():
    with gymnasium.make("myoLegWalk-v0", reset_type="random") as env:
        competitor.load("zoo:myoLegWalk-v0").play(env, seed=3)
        data = env.unwrapped.data
        assert data.time == pytest.approx(10)
        assert -data.qpos[1] > 10


def test_a_mujoco_cheetah_that_slides_on_its_back_starts_again(tmp_path):
    run = competitor.train("HalfCheetah-v5", tmp_path / "run", steps=10, validate_episodes=0, ace=0)
    attempt = Attempt()
    for place, score in enumerate([1328, 1827, 2088, 2226, 2272, 2449, 2494] + [2700] * 9, 1):
        attempt.judge([], 25_000 * place, score, 10**6)
        attempt.watch(run.config.run.stuck_below, 10**6, 0.125)
    assert "stalled at 2700" in attempt.failed
