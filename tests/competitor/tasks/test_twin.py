"""The twin, held to the real OpenSim: part by part, on whole trajectories, and as a task."""

import json
import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Barrier

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from support import serving

from competitor.tasks.osim import arm, run
from competitor.tasks.osim.install import import_opensim, model_file
from competitor.tasks.osim.simulation import Simulation, load_model
from competitor.tasks.osim.twin import cache as blueprints
from competitor.tasks.osim.twin import native
from competitor.tasks.osim.twin.simulation import Twin
from competitor.tasks.presets import as_scored
from envfarm import EnvfarmError, Farmer, SimulatorFault
from envfarm.envs.layout import Layout

pytestmark = pytest.mark.skipif(not find_spec("opensim"), reason="needs OpenSim")

RUN, PROSTHETICS = WALKERS = "OsimRun-v0", "OsimProsthetics-v0"
ARM = "OsimArm-v0"
QUICK = {"integrator": "euler", "integrator_accuracy": 0.05}
SEED = 16  # whose first push comes at frame 4
HARD = {"push": 0.3, "vary_strength": 0.1, "knee_penalty": 2}


@pytest.fixture(autouse=True, scope="module")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@cache
def task(env_id, engine="twin", **args):
    return gymnasium.make(env_id, engine=engine, render_mode="rgb_array", **args).unwrapped


def engines(env_id):
    envs = task(env_id, "opensim"), task(env_id)
    for env in envs:
        env.reset(seed=1)
    return [env.simulation for env in envs]


def edited(folder, *replacements):
    """A copy of Run's model, with the first match of each pattern replaced."""
    text = model_file(run.MODEL).read_text()
    for pattern, new in replacements:
        text, count = re.subn(pattern, new, text, count=1, flags=re.DOTALL)
        assert count
    (folder / run.MODEL).write_text(text)
    return folder / run.MODEL


def random_actions(env, frames, seed=0):
    """Each is held for five frames, and many muscles are fully off or on."""
    shape = (frames // 5 + 1, len(env.action_names))
    return np.random.default_rng(seed).uniform(-0.5, 1.2, shape).clip(0, 1).repeat(5, 0)[:frames]


def play(env, actions, seed=0):
    return [env.reset(seed=seed), *(env.step(action) for action in actions)]


def impose(engine, names, position, speed, activation, fibre):
    """Put either engine in a state, of the free coordinates `names` and of the muscles."""
    if isinstance(engine, Twin):
        for key, values in zip(engine.state, (position, speed, activation, fibre), strict=False):
            engine.state[key][: len(values)] = values
        engine.measure()
        return
    state = engine.state
    for name, value, rate in zip(names, position, speed, strict=True):
        engine.model.getCoordinateSet().get(name).setValue(state, value, False)
        engine.model.getCoordinateSet().get(name).setSpeedValue(state, rate)
    for muscle, level, length in zip(engine.muscles.values(), activation, fibre, strict=True):
        muscle.setStateVariableValue(state, "activation", level)
        muscle.setStateVariableValue(state, "fiber_length", length)


def wild_states(real, twin, count):
    """Puts both in one state after another: any pose, past the limits too, with a foot down."""
    rng, blueprint = np.random.default_rng(0), twin.blueprint
    names, muscles = blueprint.coordinates[: blueprint.free], blueprint.tables["muscles"]
    spans = {"hip_flexion": (-1, 2.4), "knee": (-2.8, 0.6), "ankle": (-1.1, 0.7)}
    ranges = [next((spans[key] for key in spans if key in name), (-0.7, 0.7)) for name in names]
    for _ in range(count):
        position, speed = rng.uniform(*np.transpose(ranges)), rng.normal(0, 1, len(names))
        activation = rng.uniform(-0.1, 1, len(muscles))
        impose(twin, names, position, speed, activation, [0.1] * len(muscles))
        lowest = min(sole[1] for sole in twin.figure().soles.values())
        position[names.index("pelvis_ty")] -= lowest + rng.uniform(0, 0.15)
        fibre = []
        for name, muscle in zip(twin.muscle_names, muscles, strict=True):
            length = np.linalg.norm(np.diff(twin.path(name)[0], axis=0), axis=1).sum()
            along = length - muscle["slack_length"] * rng.uniform(0.99, 1.06)
            fibre.append(math.hypot(max(along, 0.01), muscle["width"]))
        for engine in (real, twin):
            impose(engine, names, position, speed, activation, fibre)
        yield


def readings(real, twin, count):
    """Every value's name, and what each engine reads in each of the wild states."""
    names = [name for leaf in real.leaves for name in leaf.names()]
    probes = real.probe(names), twin.probe(names)
    values = [[probe() for probe in probes] for _ in wild_states(real, twin, count)]
    return names, *np.swapaxes(values, 0, 1)


@cache
def wild_readings(env_id):
    return readings(*engines(env_id), 40)


@pytest.mark.parametrize("env_id", WALKERS)
@pytest.mark.parametrize(
    "part",
    [
        r"(joint|body|misc).*_(pos|vel)",
        r"muscles\..*(activation|fiber_length|fiber_force)",
        r"muscles\..*fiber_velocity",
        r"forces\.(?!.*(foot|Limit))",  # tendons, and the prosthesis's spring
        r"forces\..*foot",
        r"forces\..*Limit",
        r".*_acc",
    ],
)
def test_in_the_same_state_each_part_reads_as_in_opensim(env_id, part):
    names, real, twin = wild_readings(env_id)
    chosen = [index for index, name in enumerate(names) if re.match(part, name)]
    assert np.count_nonzero(real[:, chosen]) > 100
    np.testing.assert_allclose(twin[:, chosen], real[:, chosen], rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("env_id", WALKERS)
def test_paths_and_moment_arms_are_opensims(env_id):
    real, twin = engines(env_id)
    coordinates, largest = real.model.getCoordinateSet(), 0
    for _ in wild_states(real, twin, 5):
        real.model.realizeVelocity(real.state)
        for name, (_, expected) in real.figure().muscles.items():
            points, arms = twin.path(name)
            np.testing.assert_allclose(points, expected, atol=1e-9)
            for joint in (joint for joint in arms if joint.endswith(name[-2:])):
                lever = real.muscles[name].computeMomentArm(real.state, coordinates.get(joint))
                assert arms[joint] == pytest.approx(lever, abs=1e-8)
                largest = max(largest, lever)
    assert largest > 0.05


def test_the_arms_wrapped_muscles_pull_as_in_opensim_at_any_angle():
    (real, twin), rng = engines(ARM), np.random.default_rng(0)
    names, coordinates = twin.blueprint.coordinates, real.model.getCoordinateSet()
    wrist = [engine.probe(task(ARM).observation_names[-2:]) for engine in (real, twin)]
    tendons = [e.probe([f"forces.{name}[0]" for name in real.muscles]) for e in (real, twin)]
    for pose in rng.uniform(-7, 7, (30, 2)):
        impose(real, names, pose, [0, 0], [0.5] * 6, [0.1] * 6)
        real.model.realizePosition(real.state)
        muscles = real.muscles.values()
        fibres = [m.getLength(real.state) - 1.02 * m.getTendonSlackLength() for m in muscles]
        for engine in (real, twin):
            impose(engine, names, pose, [0, 0], [0.5] * 6, np.maximum(fibres, 0.05))
        np.testing.assert_allclose(wrist[1](), wrist[0](), atol=1e-9)
        np.testing.assert_allclose(tendons[1](), tendons[0](), atol=5)  # N, of hundreds
        assert tendons[0]().max() > 100
        for name, muscle in real.muscles.items():
            levers = {j: muscle.computeMomentArm(real.state, coordinates.get(j)) for j in names}
            assert twin.path(name)[1] == pytest.approx(levers, abs=1e-4)


def test_the_arm_moves_closer_to_the_default_integrator_than_the_quick_one():
    actions = np.random.default_rng(2).uniform(0, 1, (10, 6)).repeat(4, 0)
    envs = task(ARM, "opensim"), task(ARM, "opensim", **QUICK), task(ARM)
    default, quick, twin = (np.array([s[0] for s in play(env, actions)]) for env in envs)
    np.testing.assert_allclose(twin[0], default[0], atol=0.1)
    misses = [abs(course - default)[:, -2:].mean() for course in (quick, twin)]  # of the wrist
    assert misses[1] < min(misses[0] / 3, 1e-4)
    assert (abs(envs[0].render().astype(int) - envs[2].render()) > 8).any(-1).mean() < 0.01


def test_a_wrapped_path_that_two_joints_bend_together_is_refused_by_name(tmp_path):
    humeral = r'<PathPoint name="TRIlong-P[234]">.*?</PathPoint>'
    text = re.sub(humeral, "", model_file(arm.MODEL).read_text(), flags=re.DOTALL)
    (tmp_path / arm.MODEL).write_text(text)
    with pytest.raises(EnvfarmError, match=r"wrapped path of TRIlong.*engine=opensim"):
        gymnasium.make(ARM, engine="twin", model_dir=tmp_path)


def test_a_heel_that_lifts_quickly_cancels_the_force_on_its_toes_as_in_opensim():
    for engine in engines(RUN):
        names = task(RUN).simulation.blueprint.coordinates[:9]
        forces, loads = engine.probe(["forces.foot_r[7]", "forces.foot_r[13]"]), []
        for lift in (2, 4):  # rad/s, about the toes
            position, speed = [0, 0, 0.92, *[0] * 6], [0, 0, 0.16 * lift, 0, 0, -lift, 0, 0, 0]
            impose(engine, names, position, speed, [0.05] * 18, [0.1] * 18)
            loads.append(forces())
        assert min(loads[0]) > 20
        assert loads[1].tolist() == [0, 0]


def test_obstacles_shrink_in_their_places_for_training_only():
    full, half = task(RUN), task(RUN, obstacle_size=0.5)
    seen = [env.reset(seed=1)[0][-3:] for env in (full, half)]
    assert seen[1] == pytest.approx(seen[0] * [1, 0.5, 0.5])
    assert as_scored(RUN, {"obstacle_size": 0.5, "max_obstacles": 10}) == {"max_obstacles": 10}


def test_obstacles_push_on_the_feet_as_in_opensim(monkeypatch):
    names = [f"joint_acc.{joint}[0]" for joint in ("ground_pelvis", "knee_l", "ankle_r")]
    found = []
    for x in (0.06, 9):
        balls = [
            run.Obstacle(x, 0.01, 0.09),
            run.Obstacle(x - 0.2, 0, 0.07),
            run.Obstacle(20, 0, 1),
        ]
        monkeypatch.setattr(run, "draw_obstacles", lambda *_, balls=balls: balls)
        real, twin = (engine.probe(names)() for engine in engines(RUN))
        np.testing.assert_allclose(twin, real, rtol=1e-6)
        found.append(real)
    assert abs(found[0] - found[1]).max() > 1000


def joint_angles(engine, actions):
    probe = engine.probe([f"joint_pos.{j}_{s}[0]" for j in ("hip", "knee", "ankle") for s in "rl"])
    return np.degrees([engine.advance(action) or probe() for action in actions])


@pytest.mark.parametrize(("env_id", "frames"), [(RUN, 40), (PROSTHETICS, 25)])
def test_random_actions_move_the_twin_closer_to_the_default_integrator_than_the_quick_one(
    env_id, frames
):
    courses = []
    for env in (task(env_id, "opensim"), task(env_id, "opensim", **QUICK), task(env_id)):
        env.reset(seed=0)
        courses.append(joint_angles(env.simulation, random_actions(env, frames)))
    quick, twin = (abs(course - courses[0]).mean() for course in courses[1:])
    assert twin < min(quick / 3, 0.05)


def test_a_running_agents_stride_is_closer_to_the_default_integrator_than_the_quick_one():
    """The record is of an agent at full speed on the twin, from `bench_twin.py --stride`."""
    stride = json.loads(Path(__file__).with_name("stride.json").read_text())
    courses = []
    for args in (
        {},
        {"integrator_accuracy": 1e-5},
        QUICK,
        {"substeps": 10},
        {"substeps": 200},
    ):
        env = task(RUN, "twin" if "substeps" in args else "opensim", **args)
        env.reset(seed=0)
        engine = env.simulation
        engine.advance(np.zeros(18))  # the twin takes its first frame in finer steps
        impose(engine, **stride["state"])
        engine.push("ground_pelvis", np.zeros(3))  # so that OpenSim integrates from here
        courses.append(joint_angles(engine, np.repeat(stride["actions"], stride["held"], 0)))
        assert engine.probe(["misc.mass_center_vel[0]"])() > 2
    default, exact, quick, twin, fine = courses
    assert abs(twin - default).mean() < abs(quick - default).mean()
    assert abs(twin - exact).mean() < abs(default - exact).mean()
    assert abs(fine - exact).mean() < abs(twin - exact).mean() / 5  # so the equations are the same


@pytest.mark.parametrize(
    ("env_id", "args"),
    [(RUN, {"max_obstacles": 10, **HARD}), (PROSTHETICS, {"difficulty": 1, **HARD})],
)
def test_a_seed_gives_the_same_task_on_both_engines_with_its_pushes_and_strengths(env_id, args):
    real, twin = task(env_id, "opensim", **args), task(env_id, **args)
    assert real.observation_space == twin.observation_space
    assert (real.action_space, real.action_names) == (twin.action_space, twin.action_names)
    actions = np.full((8, len(real.action_names)), 0.3)
    expected, found = (play(env, actions, SEED) for env in (real, twin))
    flatten = Layout.record(expected[0][0]).flatten
    np.testing.assert_allclose(flatten(found[0][0]), flatten(expected[0][0]), 1e-5, 1e-5)
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        assert ours[1] == pytest.approx(theirs[1], rel=0.01, abs=0.005)
        assert ours[2:4] == theirs[2:4]
        assert ours[4] == pytest.approx(theirs[4], rel=0.05, abs=1e-3)
    speeds = [env.simulation.probe(["misc.mass_center_vel[0]"])() for env in (real, twin)]
    assert speeds[1] == pytest.approx(speeds[0], abs=0.005)
    calm = task(env_id, **args | {"push": 0})
    play(calm, actions, SEED)
    assert abs(calm.simulation.probe(["misc.mass_center_vel[0]"])() - speeds[0]) > 0.05
    assert (abs(real.render().astype(int) - twin.render()) > 8).any(-1).mean() < 0.001


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("env_id", WALKERS)
def test_the_twin_passes_gymnasiums_checks_and_a_reset_leaves_nothing_behind(env_id):
    used, fresh = task(env_id, **HARD), gymnasium.make(env_id, engine="twin", **HARD)
    check_env(used)
    play(used, random_actions(used, 30, seed=1), seed=9)
    actions = random_actions(used, 30)
    assert data_equivalence(play(used, actions), play(fresh, actions), exact=True)


def test_hardships_leave_a_seed_its_obstacles_and_treat_both_sides_alike():
    plain, hard = task(RUN), task(RUN, **HARD)
    for seed in (3, None):
        assert plain.reset(seed=seed)[0].tolist() == hard.reset(seed=seed)[0].tolist()
        assert plain.obstacles == hard.obstacles
    shares = hard.simulation.state["strength"][:18] / plain.simulation.state["strength"][:18]
    assert shares[:9] == pytest.approx(shares[9:])
    assert 0.03 < shares.std() < 0.2


def test_the_knee_penalty_lowers_the_reward_and_the_real_one_is_in_info():
    plain, penalised = task(RUN), task(RUN, knee_penalty=2)
    actions = [[name.startswith("vasti") for name in plain.action_names]] * 15
    (seen, real, *_, info), step = play(plain, actions)[-1], play(penalised, actions)[-1]
    assert min(seen[[7, 10]]) > 0.1
    assert "real_reward" not in info
    assert (step[1], step[4]["real_reward"]) == (pytest.approx(real - 2 * sum(seen[[7, 10]])), real)


def test_the_chatter_penalty_is_for_a_heel_that_keeps_cancelling_the_force_on_its_toes():
    """The record is of a frame that OpenSim's default integrator spends over a minute on."""
    env = task(RUN, chatter_penalty=0.5)
    env.reset(seed=0)
    for _ in range(5):  # standing
        _, reward, *_, info = env.step([0.3] * 18)
    assert reward == info["real_reward"]
    chatter = json.loads(Path(__file__).with_name("chatter.json").read_text())
    impose(env.simulation, **chatter["state"])
    _, reward, *_, info = env.step(chatter["action"])
    assert env.simulation.jumps > 5
    assert info["real_reward"] - reward == pytest.approx(0.5 * (env.simulation.jumps - 2))


def test_an_edited_model_just_works(tmp_path):
    opensim = import_opensim()
    model, _ = load_model(model_file(run.MODEL))
    bodies, joints = model.getBodySet(), model.getJointSet()
    model.getMuscles().get("soleus_r").setMaxIsometricForce(900)
    bodies.get("toes_l").setMass(3)
    bodies.get("tibia_r").setInertia(opensim.Inertia(0.06, 0.02, 0.06, 0.004, -0.003, 0.002))
    joints.get("hip_l").upd_frames(0).set_orientation(opensim.Vec3(0.2, -0.1, 0.3))
    joints.get("ankle_r").upd_frames(1).set_translation(opensim.Vec3(0.01, 0.02, 0))
    model.getCoordinateSet().get("lumbar_extension").setDefaultLocked(False)
    foot = opensim.HuntCrossleyForce.safeDownCast(model.getForceSet().get("foot_l"))
    foot.setStaticFriction(1.1)
    foot.setViscousFriction(0.2)
    knee = opensim.CustomJoint.safeDownCast(joints.get("knee_r")).updSpatialTransform()
    slide = knee.updTransformAxis(3)
    inner = slide.getFunction().clone()
    inner.thisown = False  # the multiplier takes it over
    slide.set_function(opensim.MultiplierFunction(inner, 1.5))
    line = opensim.PiecewiseLinearFunction()
    for x, y in ((-2, -0.42), (-1, -0.41), (0.1, -0.39)):
        line.addPoint(x, y)
    knee.updTransformAxis(4).set_function(line)
    model.finalizeConnections()
    model.printToXML(str(path := tmp_path / run.MODEL))

    _, real, twin = readings(Simulation(path, "merson", 1e-3), Twin(path), 10)
    np.testing.assert_allclose(twin, real, rtol=1e-6, atol=1e-5)


MOTOR = '<CoordinateActuator name="motor"><coordinate>pelvis_tx</coordinate></CoordinateActuator>'


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("(?=<Thelen2003Muscle )", MOTOR, "the CoordinateActuator at /forceset/motor"),
        ("<isDisabled>false", "<isDisabled>true", "the force hamstrings_r, which is switched off"),
    ],
    ids=["a kind", "an option"],
)
def test_what_the_twin_cannot_model_is_refused_by_name(tmp_path, old, new, part):
    edited(tmp_path, (old, new))
    with pytest.raises(EnvfarmError, match=f"cannot model {part}.*engine=opensim"):
        gymnasium.make(RUN, engine="twin", model_dir=tmp_path)


@pytest.mark.parametrize(
    ("env_id", "args", "message"),
    [
        (RUN, {"engine": "mujoco"}, "engine must be opensim or twin"),
        (RUN, {"engine": "twin", "substeps": 0}, "substeps must be at least 1"),
        (RUN, {"chatter_penalty": 1}, "chatter_penalty.*engine=twin"),
        (RUN, {"engine": "twin", "push": -1}, "push must be at least 0"),
    ],
)
def test_a_bad_argument_is_refused_by_name(env_id, args, message):
    with pytest.raises(EnvfarmError, match=message):
        gymnasium.make(env_id, **args)


def test_without_its_library_the_twin_names_the_other_engine(monkeypatch):
    monkeypatch.setattr(native, "LIBRARY", f"{native.LIBRARY}_never_built")
    native.library.cache_clear()
    with pytest.raises(EnvfarmError, match=r"no C compiler.*engine=opensim"):
        gymnasium.make(RUN, engine="twin")


@pytest.mark.parametrize("gravity", [-1e6, -1e150, math.nan])
def test_a_state_that_blows_up_is_a_fault_and_not_a_fall(gravity):
    env = gymnasium.make(RUN, engine="twin").unwrapped
    actions, model = random_actions(env, 3), env.simulation.model
    expected, usual = play(env, actions), model.gravity[1]
    model.gravity[1] = gravity
    with pytest.raises(SimulatorFault, match="blew up in frame 1"):
        play(env, actions)
    with pytest.raises(ResetNeeded):
        env.step(actions[0])
    model.gravity[1] = usual
    assert data_equivalence(play(env, actions), expected, exact=True)


def test_a_cached_model_needs_no_opensim_and_gives_the_same_episode():
    script = f"""
import sys, gymnasium, competitor.tasks
env = gymnasium.make("{RUN}", engine="twin")
env.reset(seed=0)
print(env.step([0.5] * 18)[0].tolist(), "opensim" in sys.modules)
"""
    expected = play(task(RUN), [[0.5] * 18])[-1][0].tolist()
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said == f"{expected} False\n"


def test_the_cache_follows_the_file_and_survives_damage_crowds_and_a_folder_it_cannot_write(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = edited(tmp_path)
    first = blueprints.blueprint_of(path)
    edited(tmp_path, (r"<max_isometric_force>[^<]*", "<max_isometric_force>123"))
    second = blueprints.blueprint_of(path)
    assert [made.tables["muscles"][0]["force"] == 123 for made in (first, second)] == [False, True]

    entries, crowd = sorted(blueprints.folder().iterdir()), Barrier(4, timeout=30)
    for entry in entries:
        entry.write_text(entry.read_text().replace("123.0", "321.0"))
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(
            blueprints, "survey", lambda _: (crowd.wait(), second)[1]
        )  # all write at once
        assert list(pool.map(blueprints.blueprint_of, [path] * 4)) == [second] * 4
        patch.setattr(blueprints, "survey", None)
        assert blueprints.blueprint_of(path) == second
    assert sorted(blueprints.folder().iterdir()) == entries

    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert blueprints.blueprint_of(path) == second


def test_a_leased_twin_is_the_local_one():
    local = task(RUN, **HARD)
    actions = random_actions(local, 10)
    args = {"engine": "twin", **HARD}
    with serving(RUN) as farm, Farmer([farm.address]).acq_env(RUN, args=args) as leased:
        assert data_equivalence(play(leased, actions), play(local, actions), exact=True)
