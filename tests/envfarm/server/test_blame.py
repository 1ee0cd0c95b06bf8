"""What a client is told when code on a farm raises, and what must never count as a fault."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from awkward import Awkward, odd_infos
from support import QUIRKS, SIMS, serving
from toys import Target

from envfarm import Farmer, SimulatorFault
from envfarm.envs import catalogue, ids
from envfarm.envs.simulator import Simulator, solved
from envfarm.envs.skip import hold
from envfarm.errors import EnvfarmError, ProgramError, summary
from envfarm.net import wire
from envfarm.server.blame import blame

STILL = np.zeros(1, np.float32)


@pytest.fixture(scope="module")
def farmer():
    with serving(f"{SIMS}/awkward.py:Awkward") as farm:
        yield Farmer(farm.address)


def caught(call):
    try:
        call()
    except Exception as error:
        return error


def test_nothing_in_info_breaks_a_step_or_costs_the_other_keys(farmer):
    with farmer.acq_env(timeout=30) as env:
        assert env.reset()[1]["object"] == "<Unprintable>"
        for _ in odd_infos():
            _, reward, terminated, truncated, info = env.hold(STILL, 1)
            assert (reward, info["real_reward"], terminated, truncated) == (2, 2, False, False)
            assert (info["kept"], solved(info)) == (7, None)


def test_tensors_in_info_are_read_as_their_numbers():
    import torch

    learnt = torch.tensor([1.5], requires_grad=True)
    env = Awkward()
    env.infos = [{"is_success": torch.tensor(True), "real_reward": learnt, "x": learnt.bfloat16()}]
    simulator = Simulator(env)
    simulator.reset()
    info = hold(simulator, STILL, 1)[4]
    assert (solved(info), np.all(info["is_success"]), info["real_reward"]) == (True, True, 1.5)
    assert wire.decode(wire.encode(wire.portable(info)))["x"].tolist() == [1.5]
    assert solved({"solved": learnt * 0}) is False


def test_an_error_in_a_program_is_its_own_and_spares_the_simulator(farmer):
    with farmer.acq_env(timeout=30) as env:
        with pytest.raises(
            ProgramError, match=r"`competitor` .* raised \w+Error.*program.py"
        ) as error:
            env.run("rollout", {})
        assert "simulator" not in str(error.value).splitlines()[0]
        assert env.reset()[0] == [0]
    assert farmer.status()[0]["faults"] == 0


def test_a_bug_in_step_comes_with_one_line_its_traceback_and_its_output(farmer):
    env = farmer.acq_env(timeout=30)
    env.reset(options={"bug": "plain"})
    with pytest.raises(SimulatorFault) as fault:
        env.step(STILL)
    first, rest = str(fault.value).split("\n", 1)
    assert re.fullmatch(
        r"The simulator raised ValueError: two lines \(.*awkward.py, line \d+\)", first
    )
    assert re.findall(r'File ".*/(\w+).py", line \d+, in (\w+)', rest) == [
        ("awkward", "step"),
        ("awkward", "bend"),
        ("awkward", "bend"),
    ]
    assert "KeyError: 'knee'\nIts last output:\n  the knee is at 3\n" in rest
    assert "ENVFARM_VERBOSE=1" in rest


def test_the_simulators_error_stays_its_own_when_a_program_raises_it_again():
    simulator = Simulator(Awkward())
    simulator.reset(options={"bug": "endless"})
    first = caught(lambda: simulator.step(STILL))

    def program():
        raise first

    fault = blame(caught(program), simulator)
    assert isinstance(fault, SimulatorFault)
    assert str(fault).startswith("The simulator raised RecursionError")
    assert len(str(fault)) < 2000
    assert "in program" not in str(fault)


def test_an_error_is_the_envs_if_it_came_from_its_code_by_any_way():
    simulator = Simulator(Awkward())
    direct = blame(caught(lambda: simulator.env.bend("plain")), simulator)
    assert str(direct).startswith("The simulator raised ValueError")

    plugin = {"__name__": "shapers"}
    exec("def shape(): return 1 / 0", plugin)
    fault = blame(caught(SimpleNamespace(**plugin).shape), simulator)
    assert isinstance(fault, SimulatorFault)
    assert str(fault).startswith("`shapers`, a plug-in beside the simulator, raised ZeroDivision")


def test_an_error_without_a_message_shows_its_line():
    def check():
        raise AssertionError  # no such mode

    assert "AssertionError: `raise AssertionError  # no such mode` (" in summary(caught(check))


@pytest.mark.parametrize("reward", [np.zeros(3), {"hunter": 1, "prey": -1}, None])
def test_a_reward_that_is_not_one_number_is_named(reward):
    env = Awkward()
    env.step = lambda action: (STILL, reward, False, False, {})
    with pytest.raises(EnvfarmError, match="A reward must be one number"):
        Simulator(env).step(STILL)


def test_an_env_without_a_render_of_its_own_says_that_it_cannot_draw():
    with pytest.raises(EnvfarmError, match=r"cannot draw. Give it a `render`"):
        Simulator(Target()).render()


def test_a_wrapper_may_combine_the_parts_of_a_reward():
    env = catalogue.make(f"{QUIRKS}:two_rewards", {ids.WRAPPERS: [f"{QUIRKS}:summed"]})[0]
    assert env.step(STILL)[1] == -3 + 10
