"""Which tasks there are, and what a user is told of those that are not installed."""

import json
import subprocess
import sys
from importlib.util import find_spec

import gymnasium
import pybullet_envs_gymnasium  # noqa: F401
import pytest
from support import HOPPER, succeeds

from competitor.cli.main import main
from competitor.tasks.osim.install import FOLDER_VARIABLE
from envfarm import EnvfarmError
from envfarm.envs import catalogue


def test_importing_the_tasks_registers_them_and_loads_no_simulator():
    script = """
import sys, gymnasium, competitor.tasks
print([(i, spec.max_episode_steps) for i, spec in gymnasium.registry.items() if "Osim" in i])
print({"opensim", "osim", "myosuite", "pybullet", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == [
        "[('OsimRun-v0', 1000), ('OsimProsthetics-v0', 1000), ('OsimArm-v0', 200)]",
        "set()",
    ]


def test_a_task_without_its_simulator_says_how_to_install_it(monkeypatch, capsys):
    for module in ("opensim", "myosuite"):
        monkeypatch.setitem(sys.modules, module, None)  # as Python marks one that is not there
    with pytest.raises(EnvfarmError, match="Run `pip install opensim osim-rl`"):
        catalogue.make("OsimRun-v0", {})
    assert main(["tasks"]) == 0
    said = capsys.readouterr().out
    assert "OpenSim: not ready. Run `pip install opensim osim-rl`.\n  OsimRun-v0 " in said
    assert "MyoSuite: not ready. Run `pip install myosuite`.\n  myoElbowPose1D6MRandom-v0 " in said
    assert f"PyBullet: installed\n  {HOPPER} " in said
    assert "preset: action_repeat=2" in said


@pytest.mark.skipif(not find_spec("opensim"), reason="needs OpenSim")
def test_opensim_without_the_models_says_how_to_get_them(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "osim", None)
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    with pytest.raises(EnvfarmError, match=f"`pip install osim-rl`, or .* {FOLDER_VARIABLE}"):
        gymnasium.make("OsimArm-v0")
    main(["tasks", "--json"])
    first = json.loads(capsys.readouterr().out)[0]
    assert (first["id"], first["installed"]) == ("OsimRun-v0", False)
    assert "pip install osim-rl" in first["fix"]


def test_all_lists_the_further_ids_of_installed_simulators_and_each_one_exists():
    rows = {
        row["id"]: row for row in json.loads(succeeds("competitor", "tasks", "--all", "--json"))
    }
    assert rows[HOPPER]["preset"]["action_repeat"] == 2
    assert rows["ReacherBulletEnv-v0"]["simulator"] == "PyBullet"
    assert "CartPole-v1" not in rows
    assert {i for i, row in rows.items() if row["simulator"] != "MyoSuite"} <= set(
        gymnasium.registry
    )
