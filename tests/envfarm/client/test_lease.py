"""A leased env, against a real farm."""

import gymnasium
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from support import COUNTER, HOPPER, NESTED, SIMS, TARGET, serving
from toys import Nested

from envfarm import EnvfarmError, Farmer, SimulatorFault, UnknownEnv, fastenv
from envfarm.net import transport

STILL = np.zeros(1, np.float32)


@pytest.fixture(scope="module")
def hopper():
    with serving(HOPPER) as farm:
        yield Farmer([farm.address])


@pytest.fixture(scope="module")
def toys():
    with serving(COUNTER, TARGET, NESTED, capacity=2, step_timeout=2) as farm:
        yield Farmer([farm.address])


def episode(env, seed):
    rng = np.random.default_rng(seed)
    steps = [env.reset(seed=seed)]
    while len(steps) == 1 or not (steps[-1][2] or steps[-1][3]):
        steps.append(env.step(rng.uniform(-1, 1, env.action_space.shape).astype(np.float32)))
    return steps


def test_a_leased_hopper_equals_a_local_one_whoever_had_the_slot(hopper):
    local = gymnasium.make(HOPPER)
    local.reset()  # PyBullet's first episode is unlike any later one
    expected = episode(local, 5)
    with hopper.acq_env() as fresh:
        assert (fresh.observation_space, fresh.action_space) == (
            local.observation_space,
            local.action_space,
        )
        assert data_equivalence(episode(fresh, 5), expected, exact=True)
        fresh.reset(seed=9)
        for _ in range(8):  # and leave in mid-air
            fresh.step(np.ones(3, np.float32))
    with hopper.acq_env() as used:
        assert data_equivalence(episode(used, 5), expected, exact=True)
        assert data_equivalence(
            episode(fastenv(used, 4), 6), episode(fastenv(local, 4), 6), exact=True
        )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_leased_env_passes_gymnasiums_checks(hopper):
    with hopper.acq_env() as env:
        assert isinstance(env, gymnasium.Env)
        check_env(env)


def test_nested_observations_options_and_dtypes_cross_intact(toys):
    local = Nested()
    with toys.acq_env(NESTED) as env:
        observation, info = env.reset(seed=3, options={"level": (1, 2)})
        assert data_equivalence(observation, local.reset(seed=3)[0], exact=True)
        assert info["options"] == {"level": (1, 2)}
        assert data_equivalence(env.step(STILL), local.step(STILL), exact=True)


def test_the_farm_skips_frames_in_one_call(toys, monkeypatch):
    calls = []
    call = transport.Connection.call
    monkeypatch.setattr(
        transport.Connection, "call", lambda *given: calls.append(given[1]) or call(*given)
    )
    with fastenv(toys.acq_env(COUNTER), 4) as env:
        env.reset()
        calls.clear()
        steps = [env.step(STILL) for _ in range(3)]
        assert len(calls) == 3
    assert [step[1:4] for step in steps] == [
        (10, False, False),
        (26, False, False),
        (19, False, True),
    ]


def test_a_slot_is_reused_warm_but_forgets_its_last_client(toys):
    with toys.acq_env(COUNTER) as env:
        first = env.reset(seed=1)[1]
        following = env.reset()[1]
        env.reset(seed=1)
    with toys.acq_env(COUNTER) as env:
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(STILL)
        second = env.reset()[1]
    assert second["pid"] == first["pid"]
    assert second["draw"] != following["draw"]


def test_slots_are_keyed_by_their_arguments(toys):
    for fall_at in (1, 2, 1):
        with toys.acq_env(COUNTER, args={"fall_at": fall_at}) as env:
            assert len(episode(env, 0)) - 1 == fall_at


def test_a_released_lease_cannot_be_used(toys):
    env = toys.acq_env(COUNTER)
    env.rel()
    env.rel()
    with pytest.raises(EnvfarmError, match="lease has ended"):
        env.reset()


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raise", "RuntimeError: the integrator gave up .*toys.py, line"),
        ("segfault", "died of SIGSEGV"),
        ("hang", "did not answer within 2 s"),
    ],
)
def test_a_fault_is_a_typed_error_that_frees_the_slot_and_spares_others(toys, trouble, message):
    with toys.acq_env(COUNTER) as bystander:
        bystander.reset()
        env = toys.acq_env(TARGET, args={"trouble": trouble})
        with pytest.raises(SimulatorFault, match=message):
            episode(env, 0)
        assert bystander.step(STILL)[1] == 1
        with toys.acq_env(TARGET) as replacement:
            assert len(episode(replacement, 0)) == 11


def test_the_step_deadline_is_for_one_frame_not_for_a_whole_skip(toys):
    with fastenv(toys.acq_env(TARGET, args={"delay": 0.3}), 8) as env:
        env.reset()
        assert env.step(STILL)[4]["frames"] == 8


def test_a_farm_builds_and_runs_only_what_its_operator_named(toys, tmp_path):
    (tmp_path / "other.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for env_id in ("Pendulum-v1", f"{tmp_path}/other.py:make"):
        with pytest.raises(UnknownEnv, match="is not hosted"):
            toys.acq_env(env_id)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UnknownEnv, match="Several envs are hosted"):
        toys.acq_env()
    with (
        toys.acq_env("elsewhere/toys.py:Target") as env,
        pytest.raises(EnvfarmError, match="no program"),
    ):
        env.run("os:getcwd", {})
    assert toys.status()[0]["leased"] == 0


def test_a_plain_class_keeps_the_frame_rate_and_the_limit_that_it_declares():
    with (
        serving(f"{SIMS}/toys.py:Endless") as farm,
        Farmer(farm.address).acq_env(args={"render_mode": "human"}) as env,
    ):
        assert env.metadata["render_fps"] == 10
        env.reset()
        assert [env.step([0])[3] for _ in range(7)] == [False] * 6 + [True]


def test_a_hoppers_episode_does_not_depend_on_the_contacts_of_the_one_before(hopper):
    landing = [[0.39, -0.11, -0.6], [-0.4, -0.13, 0.91], [-0.82, 0.55, -0.93]]
    landing += [[0.94, -0.06, -0.28], [-0.06, -0.77, -0.91], [-0.76, 0.24, -0.5]]
    seen = []
    for actions in ([[1, 1, 1]] * 6, landing):  # PyBullet alone would carry the second over
        with fastenv(hopper.acq_env(), 2) as env:
            env.reset(seed=1515301048)
            for action in np.float32(actions):
                env.step(action)
            env.reset(seed=2050058294)
            seen.append(env.step(np.float32([0.2, 0.95, -0.99]))[0].tolist())
    assert seen[0] == seen[1]
