import ast
import hashlib
import json
import shutil
import subprocess
import sys
import venv
from dataclasses import replace
from importlib.metadata import distribution

import numpy as np
import pytest

import competitor
from competitor.config.config import Config
from competitor.policy.ace import Ensemble
from competitor.runs.agent import Agent
from competitor.tasks.presets import preset
from submissions import ExportError, export
from submissions.exporting import graph, source
from submissions.rules import MYOCHALLENGE

EVERYTHING = {"model.onnx", "policy.py", "weights.npz", "Dockerfile", "manifest.json"}


def names(folder):
    return {file.name for file in folder.iterdir()}


def test_a_run_with_a_window_exports_all_but_the_graph_and_says_why(cli, trained, tmp_path):
    said = cli("export", trained.path, out=tmp_path / "out", pick="ensemble")
    assert names(tmp_path / "out") == EVERYTHING - {"model.onnx"}
    assert "Took ensemble of" in said
    assert "all 30 frames" in said
    assert "window of 2" in said
    assert "--stateless" in said
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["source"] == str(trained.path)
    assert manifest["validation"] == trained.agent("ensemble").score


def test_asking_for_the_graph_of_an_agent_with_state_fails(cli, new_agent, on, tmp_path):
    words = "export", new_agent("walker", skip=4), "--format", "ONNX", "--out", tmp_path / "out"
    assert "holds each action for 4 frames" in cli(*words, status=1, **on["walker"])
    assert not (tmp_path / "out").exists()
    cli(*words, action_repeat=1, **on["walker"])
    assert names(tmp_path / "out") == EVERYTHING - {"policy.py", "weights.npz"}


def test_the_manifest_and_the_dockerfile_describe_the_files(new_agent, on, tmp_path):
    export(new_agent("walker"), out := tmp_path / "out", **on["walker"])
    assert names(out) == EVERYTHING
    manifest = json.loads((out / "manifest.json").read_text())
    assert manifest["sha256"] == {
        name: hashlib.sha256((out / name).read_bytes()).hexdigest()
        for name in EVERYTHING - {"manifest.json"}
    }
    assert manifest["shapes"] == {"obs": [4], "action": [2]}
    assert manifest["features"][2:] == ["misc.time", "muscles[7][0]"]
    assert manifest["versions"]["numpy"] == np.__version__
    assert manifest["check"] == {"seeds": [0, 1, 2], "frames": 18, "ties": 0}
    steps = dict(line.split(" ", 1) for line in (out / "Dockerfile").read_text().splitlines())
    assert steps["COPY"].split() == ["model.onnx", "policy.py", "weights.npz", "/policy/"]
    assert f"numpy=={np.__version__}" in steps["RUN"].split()


def test_policy_py_runs_in_a_fresh_venv_with_only_numpy(new_agent, on, tmp_path):
    file = new_agent("walker", skip=2, window=3)
    export(file, tmp_path / "out", **on["walker"])
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    numpy = distribution("numpy")
    for top in {path.parts[0] for path in numpy.files} - {".."}:
        (packages / top).symlink_to(numpy.locate_file(top))
    # Nested, in another order of keys, and with a key that training never saw.
    frames = [
        {"new": 1, "muscles": {7: [x]}, "misc": {"time": -x}, "body_pos": {"pelvis": [x, x * x]}}
        for x in (0.1, 0.9, 0.5, -0.3, 0.7)
    ]
    script = f"""
import importlib.util as u
assert not any(map(u.find_spec, ["competitor", "envfarm", "gymnasium", "safetensors"]))
spec = u.spec_from_file_location("anything", "out/policy.py")
spec.loader.exec_module(module := u.module_from_spec(spec))
policy = module.Policy()
for _ in range(2):
    policy.reset()
    print([policy.get_action(obs).tolist() for obs in {frames}])
"""
    python = [tmp_path / "venv/bin/python", "-I", "-c", script]
    printed = subprocess.check_output(python, cwd=tmp_path, text=True, timeout=60)
    agent = competitor.load(file)
    expected = [agent.act(frame).tolist() for frame in frames]
    assert expected[0] == expected[1] != expected[2]
    assert [json.loads(line) for line in printed.splitlines()] == [expected, expected]


def test_policy_py_is_python_3_10_and_defines_no_name_twice():
    tree = ast.parse(source.policy_source(), feature_version=(3, 10))
    defined = [node.name for node in tree.body if hasattr(node, "name")]
    targets = [node.targets[0] for node in tree.body if isinstance(node, ast.Assign)]
    defined += [name.id for target in targets for name in getattr(target, "elts", [target])]
    defined += [a.asname or a.name for node in tree.body for a in getattr(node, "names", [])]
    assert "Policy" in defined
    assert len(defined) == len(set(defined))


def other_vote(agent):
    return Agent(agent.pipeline, Ensemble(agent.policy.members, "mean"), agent.task)


def no_critics_but_one(agent):
    first, *rest = agent.policy.members
    members = [first, *(replace(member, critic={}) for member in rest)]
    return Agent(agent.pipeline, Ensemble(members, agent.policy.vote), agent.task)


def nudged(agent):
    members = [
        replace(m, actor=m.actor | {"bias2": m.actor["bias2"] + 0.01}) for m in agent.policy.members
    ]
    return Agent(agent.pipeline, Ensemble(members, agent.policy.vote), agent.task)


def skipping(agent):
    return Agent(replace(agent.pipeline, skip=2), agent.policy, agent.task)


@pytest.mark.parametrize(
    ("module", "maker", "spoil", "file"),
    [
        (graph, "model", other_vote, "model.onnx"),
        (graph, "model", no_critics_but_one, "model.onnx"),
        (graph, "model", nudged, "model.onnx"),
        (source, "weights", skipping, "policy.py"),
    ],
)
def test_a_wrong_export_fails_its_check_and_is_not_written(
    new_agent, on, tmp_path, monkeypatch, module, maker, spoil, file
):
    right = getattr(module, maker)
    monkeypatch.setattr(module, maker, lambda agent: right(spoil(agent)))
    form = "onnx" if module is graph else "python"
    with pytest.raises(ExportError, match=rf"Seed \d, frame \d: {file} differs"):
        export(new_agent("elbow"), tmp_path / "out", format=form, **on["elbow"])
    assert not (tmp_path / "out").exists()


def test_a_vote_that_rounding_decides_is_a_tie_and_not_a_difference(new_agent, on, tmp_path):
    agent = competitor.load(file := new_agent("elbow", vote="mean"))
    for member in agent.policy.members:  # large scores, which the action hardly moves
        member.critic["weight0"][0, 9:] *= 1e-7
        member.critic["weight2"] *= 1000
    agent.save(file)
    assert export(file, tmp_path / "out", format="onnx", **on["elbow"])["check"]["ties"] > 0


def test_only_an_earlier_export_is_overwritten_and_only_on_request(cli, new_agent, on, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "policy.py").write_text("mine")
    words = "export", new_agent("elbow"), "--out", out
    assert "not an empty folder" in cli(*words, "--overwrite", status=1, **on["elbow"])
    assert (out / "policy.py").read_text() == "mine"
    shutil.rmtree(out)
    cli(*words, **on["elbow"])
    (out / "notes.txt").write_text("mine")
    assert "--overwrite" in cli(*words, status=1, **on["elbow"])
    cli("export", new_agent("elbow", window=2), "--overwrite", out=out, **on["elbow"])
    assert names(out) == EVERYTHING - {"model.onnx"} | {"notes.txt"}  # no graph of the old agent


def test_without_onnx_the_install_command_is_given(cli, new_agent, on, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    words = "export", new_agent("elbow"), "--out", tmp_path / "out"
    assert "pip install onnx" in cli(*words, format="onnx", status=1, **on["elbow"])
    assert "pip install onnx" in cli(*words, **on["elbow"])
    assert (tmp_path / "out/policy.py").exists()


@pytest.mark.parametrize("rules", MYOCHALLENGE, ids=lambda rules: rules.name)
def test_the_preset_of_a_stateless_grader_refuses_a_window_before_training(rules):
    usual = preset(f"myosuite:{rules.env_id}")
    with pytest.raises(competitor.CompetitorError, match="--stateless rules out"):
        Config.of({"window_length": 2}, usual)
    assert Config.of({"window_length": 2, "stateless": False}, usual).run.window_length == 2


def test_a_long_check_gives_signs_of_life(cli, new_agent, on, tmp_path, monkeypatch):
    monkeypatch.setattr("submissions.exporting.check.PROGRESS_SECONDS", 0)
    said = cli("export", new_agent("elbow"), out=tmp_path / "out", episodes=1, **on["elbow"])
    assert "2 frames so far" in said
