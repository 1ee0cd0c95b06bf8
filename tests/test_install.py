"""What the set-up scripts ask of pip, and what they say before it would fail."""

import subprocess
import sys

import preflight
import pytest


@pytest.mark.parametrize("words", [["--extras", "test", "MYO"], ["six", "MyoSuite[rl]>=3"]])
def test_myosuite_is_installed_under_pins_that_it_allows(words, capsys):
    preflight.main(words)
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if line.startswith("gymnasium")] == ["gymnasium==1.2.3"]
    assert sum(line.startswith("onnxruntime==") for line in lines) == 1


def test_without_myosuite_the_pins_are_the_usual_ones():
    usual = (preflight.ROOT / "constraints.txt").read_text().splitlines()[1:]
    assert preflight.constraints({"ray"}).splitlines() == usual


def test_an_unknown_extra_is_refused():
    with pytest.raises(SystemExit, match=r"no extra 'myosuite'\. Choose from: .*myo,"):
        preflight.main(["--extras", "myosuite"])


def test_what_has_no_wheel_is_named_with_what_it_needs(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    preflight.check({"pybullet", "opensim"}, (3, 11), "x86_64")
    preflight.check(set(), (3, 14), "x86_64")
    with pytest.raises(SystemExit, match=r"PyBullet .* build-essential python3\.12-dev"):
        preflight.check({"pybullet"}, (3, 12), "x86_64")
    with pytest.raises(SystemExit, match=r"OpenSim has no package for Python 3\.14"):
        preflight.check({"opensim"}, (3, 14), "x86_64")


def test_looking_for_envs_and_osim_rls_models_does_not_import_the_old_gym():
    code = """
import contextlib, sys
from competitor.cli.main import main
from competitor.tasks.osim import install
from envfarm.envs import catalogue
main(["tasks"])
install.model_file("arm26.osim")
catalogue.make("CartPole-v1", {})
with contextlib.suppress(catalogue.UnknownEnv):
    catalogue.make("Unknown-v0", {})
print({"gym", "osim"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")
