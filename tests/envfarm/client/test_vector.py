"""The vector env, against Gymnasium's own."""

import os
import signal
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from support import COUNTER, LEAKY, NESTED, serving
from toys import Nested

from envfarm import EnvfarmError, Farmer
from envfarm.client import squad
from envfarm.net import transport
from envfarm.net.line import Door, dial

CARTPOLE = "CartPole-v1"


@pytest.fixture(scope="module")
def farmer():
    hosted = CARTPOLE, COUNTER, LEAKY, NESTED
    with serving(*hosted, capacity=2, step_timeout=3) as a, serving(*hosted, step_timeout=3) as b:
        yield Farmer([a.address, b.address])


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("lines", [False, True], ids=["through the farms", "on direct lines"])
def test_it_gives_what_gymnasiums_own_does(farmer, mode, lines, monkeypatch):
    if not lines:
        monkeypatch.setattr(squad, "dial", lambda *_: None)  # as on another machine
    monkeypatch.setattr(squad, "_REPORT_SECONDS", 0)
    theirs = SyncVectorEnv([partial(gymnasium.make, CARTPOLE)] * 3, autoreset_mode=mode)
    theirs.action_space.seed(0)
    with farmer.acq_vector(CARTPOLE, 3, autoreset_mode=mode) as ours:
        assert isinstance(ours, VectorEnv)
        assert ours.metadata["autoreset_mode"] == mode
        assert ours.observation_space == theirs.observation_space
        assert data_equivalence(ours.reset(seed=4), theirs.reset(seed=4), exact=True)
        monkeypatch.setattr(squad, "_REPORT_SECONDS", 600)
        sent, send = [], transport.Connection.send
        monkeypatch.setattr(transport.Connection, "send", lambda *a: sent.append(1) or send(*a))
        ends = 0
        for _ in range(80):
            actions = theirs.action_space.sample()
            sent.clear()
            expected = theirs.step(actions)
            assert data_equivalence(ours.step(actions), expected, exact=True)
            assert len(sent) == (0 if lines else 2)  # one call for each farm
            ends += (ended := expected[2] | expected[3]).sum()
            if mode is AutoresetMode.DISABLED and ended.any():
                with pytest.raises(gymnasium.error.ResetNeeded):
                    ours.step(actions)
                resets = (envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs))
                assert data_equivalence(*resets, exact=True)
        assert ends > 5
    assert [farm["leased"] for farm in farmer.status()] == [0, 0]


def test_nested_spaces_options_and_infos_are_batched(farmer):
    theirs = SyncVectorEnv([Nested] * 2)
    with farmer.acq_vector(NESTED, 2) as ours:
        observations, infos = ours.reset(seed=[3, 9], options={"level": 2})
        assert data_equivalence(observations, theirs.reset(seed=[3, 9])[0], exact=True)
        assert infos["options"]["level"].tolist() == [2, 2]


def test_a_same_step_reset_keeps_the_last_observation_of_an_env_that_reuses_its_array(farmer):
    with farmer.acq_vector(COUNTER, 1, skip=4, autoreset_mode="SameStep") as envs:
        envs.reset()
        steps = [envs.step([[0]]) for _ in range(3)]
    assert [step[1][0] for step in steps] == [10, 26, 19]
    assert (steps[2][0][0], steps[2][4]["final_obs"][0]) == (0, 10)


def test_recv_returns_the_first_that_are_ready_and_never_waits_for_a_slow_one(farmer):
    with farmer.acq_vector(LEAKY, 3, args={"render_mode": "rgb_array"}) as envs:
        slow = int(envs.reset(seed=0)[1]["pid"][0])
        assert [picture.shape for picture in envs.render()] == [(16, 24, 3)] * 3
        os.kill(slow, signal.SIGSTOP)
        envs.send(np.zeros((3, 1)))
        for _ in range(15):
            observations, *_, infos = envs.recv(2)
            assert sorted(infos["env_id"]) == [1, 2]
            assert observations.shape == (2, 1)
            assert infos["pid"].shape == (2,)
            envs.send(observations, infos["env_id"])
        with pytest.raises(ValueError, match="Env 0 has a step under way"):
            envs.send([[0]], [0])
        os.kill(slow, signal.SIGCONT)
        *_, truncated, infos = envs.recv(3)
        assert not truncated[infos["env_id"] == 0]


@pytest.mark.parametrize(
    ("mode", "number", "direct", "cause"),
    [
        (AutoresetMode.NEXT_STEP, signal.SIGKILL, False, "SIGKILL"),
        (AutoresetMode.SAME_STEP, signal.SIGKILL, True, "SIGKILL"),
        (AutoresetMode.NEXT_STEP, signal.SIGSTOP, True, "did not answer within 3 s"),
    ],
)
def test_a_lost_simulator_is_a_truncation_and_is_replaced(
    farmer, mode, number, direct, cause, monkeypatch
):
    monkeypatch.setattr(squad, "_REPORT_SECONDS", 0)
    with farmer.acq_vector(LEAKY, 3, autoreset_mode=mode) as envs:
        before, infos = envs.reset(seed=0)
        monkeypatch.setattr(squad, "_REPORT_SECONDS", 600 * direct)
        os.kill(dead := int(infos["pid"][1]), number)
        after, rewards, terminated, truncated, infos = envs.step(np.zeros((3, 1)))
        assert (terminated.tolist(), truncated.tolist()) == ([False] * 3, [False, True, False])
        if mode is AutoresetMode.SAME_STEP:
            after, infos = infos["final_obs"], infos["final_info"]
        assert (after[1], rewards[1]) == (before[1], 0)
        assert cause in infos["fault"][1]
        assert envs.step(np.zeros((3, 1)))[4]["pid"][1] not in (0, dead)


def test_the_envs_of_a_farm_that_dies_move_to_one_that_recycles():
    with serving(LEAKY) as doomed, serving(LEAKY, capacity=2, recycle_episodes=1) as other:
        farmer = Farmer([doomed.address, other.address])
        with pytest.raises(EnvfarmError, match="lack 1 of the slots"):
            farmer.acq_vector(LEAKY, 4)
        with farmer.acq_vector(LEAKY, 2, autoreset_mode="SameStep") as envs:
            envs.reset(seed=0)
            doomed.kill()
            doomed.wait()
            ends = np.array([envs.step(np.zeros((2, 1)))[3] for _ in range(12)])
            assert [np.flatnonzero(column).tolist() for column in ends.T] == [[0, 10], [9]]
            assert farmer.status()[1]["recycled"] == 2


def test_an_exception_on_a_direct_line_is_told_once_and_counted_by_the_farm(farmer, monkeypatch):
    monkeypatch.setattr(squad, "_REPORT_SECONDS", 0)
    before = sum(farm["faults"] for farm in farmer.status())
    with farmer.acq_vector(LEAKY, 1, args={"trouble": "raise", "chance": 1}) as envs:
        envs.reset(seed=0)
        monkeypatch.setattr(squad, "_REPORT_SECONDS", 600)
        infos = [envs.step(np.zeros((1, 1)))[4] for _ in range(5)]
    assert ["fault" in info for info in infos] == [False] * 4 + [True]
    assert "toys.py" in infos[4]["fault"][0]
    assert sum(farm["faults"] for farm in farmer.status()) == before + 1


def test_a_worker_admits_only_the_caller_that_knows_its_secret():
    door = Door()
    stranger, ours = dial(door.name, b"x" * 16, 5), dial(door.name, door.secret, 5)
    theirs = door.admit()
    ours.send(message := bytes(range(256)) * 400)
    assert theirs.receive() == message
    with pytest.raises(ConnectionError):
        stranger.receive()
    assert dial(door.name, door.secret, 5) is None
