"""The OpenSim tasks and their rules, on the real simulator."""

import math
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from itertools import groupby, islice

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

from competitor.tasks.osim import arm, run, scene
from competitor.tasks.osim.env import MuscleEnv
from competitor.tasks.osim.install import FOLDER_VARIABLE, import_opensim, model_file
from competitor.tasks.osim.prosthetics import target_velocities
from competitor.tasks.osim.state import StateReader, space_of
from envfarm import EnvfarmError, SimulatorFault
from envfarm.envs.layout import Layout

pytestmark = pytest.mark.skipif(not find_spec("opensim"), reason="needs OpenSim")

RUN, PROSTHETICS, ARM = TASKS = "OsimRun-v0", "OsimProsthetics-v0", "OsimArm-v0"
QUICK = {"integrator": "euler", "integrator_accuracy": 0.05}


@cache
def task(env_id, **args):
    """Shared between tests, which is safe if a reset leaves nothing behind."""
    return gymnasium.make(env_id, render_mode="rgb_array", **QUICK | args)


def steps(env, action, frames, seed=0):
    """The first observation, and the steps until the episode ends or `frames` have passed."""
    first, taken = env.reset(seed=seed)[0], []
    while len(taken) < frames and not (taken and any(taken[-1][2:4])):
        taken.append(env.step(np.broadcast_to(action, env.action_space.shape)))
    return first, taken


def named(env, observation):
    return dict(zip(env.unwrapped.observation_names, observation, strict=True))


def count(colour, picture):
    return (picture == colour).all(-1).sum()


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize(
    ("env_id", "args"), [(RUN, {}), (PROSTHETICS, {"difficulty": 1}), (ARM, {})]
)
def test_a_task_passes_gymnasiums_checks(env_id, args):
    check_env(task(env_id, **args).unwrapped)


@pytest.mark.parametrize("env_id", TASKS)
def test_a_seed_gives_the_same_episode_whatever_was_played_or_drawn_before(env_id):
    fresh = gymnasium.make(env_id, **QUICK)
    expected = steps(fresh, 0.3, 4, seed=5)
    used = task(env_id)
    steps(used, 0.9, 6, seed=6)
    first, taken = used.reset(seed=5)[0], []
    for _ in range(4):
        used.render()
        taken.append(used.step(np.full(used.action_space.shape, 0.3)))
    assert data_equivalence((first, taken), expected, exact=True)


def test_each_action_excites_the_muscle_that_it_is_named_for():
    env = task(PROSTHETICS)
    names = env.unwrapped.action_names
    excitations = np.random.default_rng(0).permutation(np.linspace(0.1, 1, 19))
    muscles = steps(env, excitations, 2)[1][-1][0]["muscles"]
    activations = [muscles[name]["activation"] for name in names]
    assert np.argsort(activations).tolist() == np.argsort(excitations).tolist()
    assert (names[0], names[-1]) == ("abd_r", "tib_ant_l")


def test_actions_are_clipped_and_those_that_are_not_excitations_are_refused():
    env = task(ARM)
    inside = steps(env, [0, 0, 0, 1, 1, 1], 2)
    assert data_equivalence(steps(env, [-1, -9, 0, 1, 2, 9], 2), inside, exact=True)
    for action in ([0.5] * 5, [math.nan] * 6):
        with pytest.raises(ValueError, match="6 numbers from 0 to 1"):
            env.step(action)


def test_a_finer_accuracy_comes_closer_to_the_competitions_integrator():
    def wrist(env):
        return steps(env, [0, 0, 0, 1, 1, 1], 10)[1][-1][0][-2:]

    exact = wrist(gymnasium.make(ARM))
    coarse, fine = (math.dist(wrist(task(ARM, integrator_accuracy=a)), exact) for a in (0.05, 1e-3))
    assert 0 < fine < coarse / 2 < 0.01


def test_run_pays_for_the_pelvis_advance_less_ligament_force_and_ends_at_a_fall():
    env = task(RUN)
    first, taken = steps(env, 0, 1000)
    path = [named(env, seen) for seen in (first, *(step[0] for step in taken))]
    heights = [seen["body_pos.pelvis[1]"] for seen in path]
    assert heights[-1] < 0.65 <= min(heights[:-1])
    assert taken[-1][2:4] == (True, False)
    ligaments = sum(step[4]["ligament_force"] for step in taken)
    assert ligaments > 100
    advance = path[-1]["body_pos.pelvis[0]"] - path[0]["body_pos.pelvis[0]"]
    assert sum(step[1] for step in taken) == pytest.approx(advance - 1e-7 * ligaments, abs=1e-9)


def test_runs_41_values_are_in_the_competitions_order_and_are_what_their_names_say():
    env = task(RUN)
    left_psoas = [name == "iliopsoas_l" for name in env.unwrapped.action_names]
    observation = steps(env, left_psoas, 15)[1][-1][0]
    seen = named(env, observation)
    assert len(seen) == 41
    assert seen["joint_pos.hip_l[0]"] > seen["joint_pos.hip_r[0]"] + 0.1
    model, state = env.unwrapped.simulation.model, env.unwrapped.simulation.state
    knee = model.getCoordinateSet().get("knee_angle_l")
    assert observation[10] == seen["joint_pos.knee_l[0]"] == knee.getValue(state)
    assert observation[16] == seen["joint_vel.knee_l[0]"] == knee.getSpeedValue(state)
    toes = model.getBodySet().get("toes_r").getPositionInGround(state).get(1)
    assert observation[31] == seen["body_pos.toes_r[1]"] == toes
    speed = model.calcMassCenterVelocity(state).get(0)
    assert observation[20] == seen["misc.mass_center_vel[0]"] == speed


def test_difficulty_adds_obstacles_and_then_varies_each_psoas():
    flat, rough, weak = task(RUN, difficulty=0), task(RUN, difficulty=1, max_obstacles=9), task(RUN)
    assert flat.reset(seed=1)[0][-5:].tolist() == [1, 1, 100, 0, 0]
    assert rough.reset(seed=1)[0][-5:].tolist() == [1, 1, *rough.unwrapped.obstacles[0]]
    assert len(rough.unwrapped.obstacles) == 9
    for seed in (1, 2):  # the second must not build on the first
        seen = named(weak, weak.reset(seed=seed)[0])
        for name in ("iliopsoas_l", "iliopsoas_r"):
            full, now = (
                env.unwrapped.simulation.muscles[name].getMaxIsometricForce()
                for env in (flat, weak)
            )
            assert now == pytest.approx(full * seen[f"strength.{name}"])
            assert now != full


def test_difficulty_2_varies_the_left_psoas_where_osim_rl_took_the_left_gluteus():
    flat, weak = (task(RUN, difficulty=0).unwrapped, task(RUN).unwrapped)
    weak.reset(seed=1)
    varied = [
        name
        for name, muscle in weak.simulation.muscles.items()
        if muscle.getMaxIsometricForce() != flat.simulation.muscles[name].getMaxIsometricForce()
    ]
    assert varied == ["iliopsoas_r", "iliopsoas_l"]
    assert [weak.action_names[index] for index in (3, 11)] == ["iliopsoas_r", "glut_max_l"]


def test_obstacles_are_laid_out_by_the_published_rule():
    rng = np.random.default_rng(0)
    x, y, radius = np.array([run.draw_obstacles(rng, 10) for _ in range(300)]).T
    gaps = np.diff(x[3:], axis=0, prepend=5)
    for values, low, high in (
        (x[:3], 1, 5),
        (gaps, 2, 4),
        ((y / radius)[:3], -0.25, 0.25),
        ((y / radius)[3:], -0.05, 0.25),
    ):
        assert (values.min(), values.max()) == pytest.approx((low, high), abs=(high - low) / 50)
    assert (radius.min(), radius.mean()) == pytest.approx((0.05, 0.1), abs=0.003)
    assert (np.diff(x, axis=0) > 0).all()


def test_an_obstacle_is_solid_at_the_size_seen_and_is_seen_until_passed(monkeypatch):
    env = task(RUN, difficulty=1, max_obstacles=2)

    def after(x, radius):
        balls = [run.Obstacle(x, 0, radius), run.Obstacle(3, 0.01, 0.07)]
        monkeypatch.setattr(run, "draw_obstacles", lambda *_: balls)
        return named(env, steps(env, 0, 5)[1][-1][0])

    behind, small, large = after(-0.5, 0.1), after(0.04, 0.02), after(0.04, 0.1)
    toes = "body_pos.toes_l[1]"
    assert large[toes] > small[toes] + 0.02
    assert small[toes] == pytest.approx(behind[toes])
    assert (large["obstacle.radius"], behind["obstacle.radius"]) == (0.1, 0.07)
    assert behind["obstacle.distance"] == pytest.approx(3 - behind["body_pos.pelvis[0]"])
    assert count(scene.OBSTACLE, env.render()) > 100


def test_prosthetics_gives_the_nested_state_that_the_competition_gave():
    env = task(PROSTHETICS)
    seen = env.reset()[0]
    assert set(seen) == {
        *(f"joint_{kind}" for kind in ("pos", "vel", "acc")),
        *(f"body_{kind}{turn}" for kind in ("pos", "vel", "acc") for turn in ("", "_rot")),
        *("forces", "muscles", "misc"),
    }
    assert Layout.record(seen).size == 412
    # As the competition's own simulator gave them, in the standing pose.
    assert seen["body_pos"]["head"] == pytest.approx([-0.052764, 1.569407, 0], abs=1e-6)
    assert seen["body_pos_rot"]["torso"] == pytest.approx([0, 0, -0.0872665])
    assert seen["forces"]["pros_foot_r_0"][1] == pytest.approx(-388.755351)
    # In equilibrium, which the model's own fibre lengths are far from.
    assert max(abs(muscle["fiber_velocity"]) for muscle in seen["muscles"].values()) < 0.01


def test_velocities_are_the_rates_of_positions_and_locked_joints_are_exactly_still():
    before, _, after = (step[0] for step in steps(task(PROSTHETICS), 0.4, 14)[1][-3:])
    between = steps(task(PROSTHETICS), 0.4, 13)[1][-1][0]
    for place, rate, part, axis in (
        ("joint_pos", "joint_vel", "hip_r", 0),
        ("body_pos", "body_vel", "head", 0),
        ("body_pos_rot", "body_vel_rot", "torso", 2),
        ("misc", "misc", "mass_center_pos", 0),
    ):
        slope = (after[place][part][axis] - before[place][part][axis]) / 0.02
        assert between[rate][part.replace("_pos", "_vel")][axis] == pytest.approx(slope, rel=0.1)
    assert after["joint_acc"]["back"] == after["joint_vel"]["hip_l"][2] == 0


def test_round_1_pays_for_3_metres_a_second_and_ends_at_a_fall():
    # With wholly slack muscles, OpenSim's integrator gives up on some processors.
    taken = steps(task(PROSTHETICS), 0.1, 300)[1]
    for seen, reward, *_ in taken:
        assert reward == pytest.approx(9 - (seen["body_vel"]["pelvis"][0] - 3) ** 2)
    heights = [step[0]["body_pos"]["pelvis"][1] for step in taken]
    assert heights[-1] < 0.6 <= min(heights[:-1])
    assert taken[-1][2:4] == (True, False)


def test_round_2_pays_for_the_target_velocity_and_for_little_effort():
    seen, reward, *_ = steps(task(PROSTHETICS, difficulty=1), 0.8, 8)[1][-1]
    assert seen["target_vel"].tolist() == [1.25, 0, 0]
    miss = (seen["body_vel"]["pelvis"] - seen["target_vel"])[[0, 2]]
    activations = np.array([muscle["activation"] for muscle in seen["muscles"].values()])
    assert reward == pytest.approx(10 - miss @ miss - 0.001 * activations @ activations, abs=1e-9)


def test_round_2s_target_jumps_a_little_about_every_300_frames():
    targets = islice(target_velocities(np.random.default_rng(0)), 1000)
    held = [(velocity, len(list(frames))) for velocity, frames in groupby(targets)]
    assert len(held) == 4
    assert all(240 < frames < 360 for _, frames in held[:-1])
    ground = np.array([complex(x, z) for (x, _, z), _ in held])
    assert 0 < abs(np.diff(abs(ground))).min() <= abs(np.diff(abs(ground))).max() <= 0.5
    assert 0 < abs(np.diff(np.angle(ground))).max() <= math.pi / 8


@pytest.mark.parametrize(("difficulty", "length"), [(0, 300), (1, 302)])
def test_only_round_1_runs_out_of_time_at_300_frames(difficulty, length):
    env = gymnasium.make(PROSTHETICS, max_episode_steps=302, difficulty=difficulty, **QUICK)
    env.unwrapped.simulation.model.setGravity(import_opensim().Vec3(0))  # so that it cannot fall
    taken = steps(env, 0, 1000)[1]
    assert (len(taken), taken[-1][2:4]) == (length, (False, True))


def test_the_intact_planar_model_has_the_same_muscles_on_both_sides():
    env = task(PROSTHETICS, model="2D", prosthetic=False)
    names = env.unwrapped.action_names
    assert [name.replace("_r", "_l") for name in names[:11]] == names[11:]
    seen = steps(env, np.arange(22) < 11, 5)[1][-1][0]
    assert seen["body_pos"]["pelvis"][2] == pytest.approx(0, abs=1e-6)
    assert count(scene.PROSTHESIS, env.render()) == 0


def test_the_arm_is_paid_for_nearness_to_the_target_that_it_sees_for_200_frames():
    env = task(ARM)
    first, taken = steps(env, 0.05, 1000)
    assert (len(taken), taken[-1][2:4]) == (200, (False, True))
    seen, reward, *_, info = taken[-1]
    assert seen[:2].tolist() == first[:2].tolist()
    assert reward == pytest.approx(1 - ((seen[:2] - seen[-2:]) ** 2).sum())
    assert reward == pytest.approx(1 - info["distance"] ** 2)
    # The shoulder is 0.8 m up.
    targets = np.array([complex(*env.reset(seed=seed)[0][:2]) - 0.8j for seed in range(30)])
    assert 0.3 < abs(targets).min() < 0.35 < 0.6 < abs(targets).max() < 0.65
    assert -2 * math.pi / 3 < np.angle(targets).min() < -1.7 < -0.3 < np.angle(targets).max() < 0


@pytest.mark.parametrize(
    ("env_id", "colour"), [(RUN, scene.BONE), (PROSTHETICS, scene.PROSTHESIS), (ARM, scene.TARGET)]
)
def test_a_picture_shows_the_model_and_its_muscles_redden_at_work(env_id, colour):
    def reds(picture):
        return ((picture[..., 0] > 180) & (picture[..., 1] < 90)).sum()

    env = task(env_id)
    env.reset(seed=0)
    resting = env.render()
    assert (resting.shape, resting.dtype) == ((360, 480, 3), np.uint8)
    assert count(colour, resting) > 100
    steps(env, 1, 6)
    assert reds(resting) == 0 < reds(env.render())


def test_a_failed_integration_is_a_fault_and_a_reset_recovers_from_it():
    env = gymnasium.make(ARM, render_mode="rgb_array")
    expected = steps(env, 0.5, 2)
    model = env.unwrapped.simulation.model
    model.setGravity(import_opensim().Vec3(1e150))
    with pytest.raises(SimulatorFault, match="could not integrate frame 1"):
        steps(env, 0.5, 2)
    for call in (env.render, lambda: env.step(np.zeros(6))):
        with pytest.raises(ResetNeeded):
            call()
    model.setGravity(import_opensim().Vec3(0, -9.8066, 0))
    assert data_equivalence(steps(env, 0.5, 2), expected, exact=True)


@pytest.mark.parametrize(
    ("env_id", "args", "message"),
    [
        (RUN, {"difficulty": 3}, "difficulty must be at most 2"),
        (RUN, {"max_obstacles": "many"}, "max_obstacles must be a whole number"),
        (PROSTHETICS, {"difficulty": 2}, "difficulty must be at most 1"),
        (PROSTHETICS, {"model": "4D"}, "model must be 3D or 2D"),
        (PROSTHETICS, {"prosthetic": "no"}, "prosthetic must be True or False"),
        (ARM, {"integrator_accuracy": 0}, "integrator_accuracy must be at least"),
        (ARM, {"integrator": "rk4"}, "integrator must be merson or euler"),
        (ARM, {"model_dir": 7}, "model_dir must be the path of a folder"),
        (ARM, {"model_dir": "nowhere"}, "no arm2dof6musc.osim in .*nowhere. Set model_dir"),
    ],
)
def test_a_bad_argument_is_refused_by_name(env_id, args, message):
    with pytest.raises(EnvfarmError, match=message):
        gymnasium.make(env_id, **args)


def test_models_come_from_the_argument_before_the_variable_before_the_package(
    tmp_path, monkeypatch
):
    packaged = model_file(run.MODEL)
    (tmp_path / run.MODEL).write_text("not a model")
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(EnvfarmError, match=f"cannot load {tmp_path}"):
        gymnasium.make(RUN)
    assert gymnasium.make(RUN, model_dir=packaged.parent).action_space.shape == (18,)


def test_loading_opensim_leaves_the_environment_variables_as_they_were():
    script = """
import os
from competitor.tasks.osim.install import import_opensim
os.environ["LD_LIBRARY_PATH"] = "/cluster/lib"
before = dict(os.environ)
import_opensim()
print(os.environ == before)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


def test_a_task_of_ones_own_may_add_to_the_model_and_read_and_draw_it():
    class Sprung(MuscleEnv):
        def __init__(self):
            super().__init__(arm.MODEL, None, "euler", 0.05, "rgb_array")
            spring = self.simulation.opensim.SpringGeneralizedForce("r_elbow_flex")
            spring.setName("spring")
            spring.setStiffness(3)
            spring.setRestLength(2)
            self.simulation.model.addForce(spring)
            self.read = StateReader(self.simulation)

        def _begin(self):
            self.simulation.start(equilibrate=True)
            return self.read()

        def _judge(self):
            return self.read(), 0.0, False, False, {}

        def _draw(self):
            wrist = self.simulation.model.getMarkerSet().get("r_radius_styloid")
            return scene.arm(self.simulation, wrist, (0, 0.5))

    env = Sprung()
    seen = steps(env, 0.0, 2)[1][-1][0]
    assert seen in space_of(seen)
    assert seen["forces"]["spring"] == pytest.approx(3 * (2 - seen["joint_pos"]["r_elbow"]))
    assert count(scene.BONE, env.render()) > 100
