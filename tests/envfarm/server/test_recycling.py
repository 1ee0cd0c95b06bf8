"""Simulators that leak, that stop starting, and that differ from one another."""

import psutil
import pytest
from support import LEAKY, SIMS, own_env, serving

from envfarm import Farmer, Mismatch, NeverStarts, SimulatorFault
from envfarm.net import fingerprint


def episodes(env, count):
    """For each, what it drew, and the processes that played it."""
    for number in range(count):
        observation, info = env.reset(seed=None if number else 7)
        steps = [env.step([0]) for _ in range(10)]
        drawn = [observation[0], info["draws"], *(step[0][0] for step in steps)]
        yield drawn, {info["pid"], *(step[4]["pid"] for step in steps)}


@pytest.fixture(scope="module")
def unrecycled():
    with serving(LEAKY) as farm:
        return [drawn for drawn, _ in episodes(Farmer(farm.address).acq_env(), 5)]


@pytest.mark.parametrize("limit", [{"memory": 15}, {"steps": 15}, {"episodes": 2}])
def test_a_leaking_simulator_is_replaced_between_episodes_and_its_client_sees_nothing(
    limit, unrecycled
):
    options = {f"recycle_{name}": value for name, value in limit.items()}
    with serving(LEAKY, env_arg="megabytes=1", **options) as farm:
        farmer = Farmer(farm.address)
        before = farmer.status()[0]["memory"]
        env = farmer.acq_env()
        drawn, processes = zip(*episodes(env, 5), strict=True)
        [after] = farmer.status()
        assert len(psutil.Process(farm.pid).children()) == 1
    assert list(drawn) == unrecycled
    assert [processes.index(pids) for pids in processes] == [0, 0, 2, 2, 4]
    assert {len(pids) for pids in processes} == {1}
    assert (after["recycled"], after["faults"]) == (2, 0)
    assert after["memory"] - before < 25e6  # of the 50 MB that leaked


def test_a_simulator_that_stops_starting_is_not_started_in_a_loop(tmp_path):
    expired = tmp_path / "expired"
    env_id = f"{SIMS}/toys.py:unless_there_is"
    with serving(env_id, env_arg=f"file={expired}", recycle_episodes=1) as farm:
        farmer = Farmer(farm.address)
        env = farmer.acq_env()
        env.reset()
        expired.touch()
        with pytest.raises(SimulatorFault, match=r"did not start again.*licence has expired"):
            env.reset()
        for _ in range(30):
            with pytest.raises(SimulatorFault, match="licence has expired") as caught:
                farmer.acq_env()
        assert caught.type is NeverStarts
        assert farmer.status()[0]["leased"] == 0
    assert len(expired.read_text()) == 1 + 5


def test_a_machine_that_missed_an_edit_is_refused_by_name_unless_allowed(tmp_path):
    edited, forgotten = own_env(tmp_path / "a", reward=2), own_env(tmp_path / "b")
    with serving(edited) as first, serving(forgotten) as second:
        both = [first.address, second.address]
        farmer = Farmer(both)
        held = farmer.acq_env("sim.py:Sim")
        with pytest.raises(Mismatch, match=f"{second.address} differs.* source of reward.py"):
            farmer.acq_env("sim.py:Sim")
        with pytest.raises(Mismatch, match="this machine's copy"):
            Farmer(second.address).acq_env(edited)
        held.rel()
        tolerant = Farmer(both, allow_mismatch=True)
        with tolerant.acq_env(edited) as a, tolerant.acq_env(edited) as b:
            assert a.farm != b.farm

        # Mended, with Windows line endings, and without a restart of the farm
        mended = (tmp_path / "a" / "reward.py").read_bytes().replace(b"\n", b"\r\n")
        (tmp_path / "b" / "reward.py").write_bytes(mended)
        env = Farmer(second.address).acq_env(edited)
        env.reset()
        assert env.step([0])[1] == 2


def test_a_fingerprint_names_the_version_the_argument_and_the_space_that_differ():
    with serving("Pendulum-v1", LEAKY) as farm:
        farmer = Farmer(farm.address)
        with farmer.acq_env("Pendulum-v1") as env:
            theirs = env.fingerprint
        with farmer.acq_env(LEAKY) as plain:
            pass
        wide = farmer.acq_env(LEAKY, args={"high": [3]})
    assert "gymnasium/envs/classic_control/pendulum.py" in theirs["source"]
    [older] = fingerprint.differences(theirs, theirs | {"versions": {"gymnasium": "0.1"}})
    assert older.startswith("the version of gymnasium (0.1, not 1.")
    assert fingerprint.differences(plain.fingerprint, wide.fingerprint) == [
        "the argument high ([3], not none)",
        "the action space",
        "the observation space",
    ]
