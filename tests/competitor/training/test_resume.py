"""Stopping, by every means, and carrying on."""

import json
import os
import pty
import shlex
import shutil
import signal
import subprocess

import numpy as np
import psutil
import pytest
from support import (
    TARGET,
    TINY,
    all_gone,
    command,
    curves,
    fails,
    flags,
    own_env,
    serving,
    status,
    succeeds,
    training,
    wait_until,
)

import competitor
from competitor import storage
from competitor.errors import SettingsError
from competitor.monitoring.curves import Curves
from competitor.runs import tables
from competitor.runs.recovery import recover
from envfarm import Mismatch


def stored(path):
    """The last checkpoint's manifest, and the learner's arrays."""
    found = recover(competitor.Run(path), None)
    return found.manifest, found.arrays


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_once_prints_a_command_that_resumes_and_leaves_no_process(tmp_path, number):
    path = tmp_path / "my run"
    with training(path, workers=2) as trainer:
        wait_until(lambda: status(path)["steps"] > 300)
        live = json.loads(succeeds("competitor", "status", path, "--json"))
        family = psutil.Process(trainer.pid).children(recursive=True)
        os.killpg(trainer.pid, number)  # as a terminal does
        said = trainer.communicate(timeout=60)[0].splitlines()
    assert trainer.returncode == 128 + number
    assert len(family) == 3
    assert all_gone(family)
    assert all(line.startswith(("Training", "step ")) for line in said[:-2])

    saved = status(path)
    assert (live["state"], saved["state"]) == ("running", "interrupted")
    assert said[-2] == f"Saved at step {saved['steps']}. Resume with:"
    assert saved["memory"] == saved["steps"] >= live["steps"]
    assert stored(path)[0]["number"] == 2  # the first was made at the start

    total = saved["steps"] + 200
    subprocess.run([*shlex.split(said[-1]), "--steps", str(total)], check=True, timeout=120)
    resumed = status(path)
    assert (resumed["steps"], resumed["memory"], resumed["state"]) == (total, total, "finished")
    assert resumed["updates"] > saved["updates"] > 0


def test_after_a_kill_the_timers_checkpoint_resumes_and_curves_do_not_overlap(tmp_path):
    path = tmp_path / "run"
    with training(path, checkpoint_seconds=2, validate_interval=200) as trainer:
        wait_until(lambda: status(path)["steps"] and competitor.Run(path).manifest()["number"] > 1)
        assert "Another process is training" in fails("competitor", "train", "--resume", path)
        family = psutil.Process(trainer.pid).children(recursive=True)
        trainer.kill()
    wait_until(lambda: all_gone(family))
    saved = status(path)
    assert (saved["state"], saved["steps"] > 0) == ("killed", True)
    # As if the dead process had also logged and snapshotted past its checkpoint.
    lost = Curves(path / "tensorboard", saved["steps"], 0, print)
    lost.scalars(saved["steps"] + 100, {"train/train_reward": 123.0})
    lost.on_close(None)
    with open(path / "episodes.csv", "a") as table:
        table.write("999999,999999,1,123,123,10,0,none,fell,embedded,5,0\n1000000,99")
    shutil.copy(path / "latest.agent", path / "snapshots" / "99999999.agent")

    run = competitor.train(resume=path, steps=saved["steps"] + 300)
    steps, returns = zip(*curves(run)["train/train_reward"], strict=True)
    assert 123.0 not in returns
    rows = tables.read(path / "episodes.csv")
    assert [row["steps"] for row in rows] == list(steps)
    assert [row["episode"] for row in rows] == list(range(1, run.status()["episodes"] + 1))
    assert 0 < np.diff(steps).min() <= np.diff(steps).max() < 20
    assert run.snapshots[-1] == run.status()["memory"] == saved["steps"] + 300


def test_resuming_carries_everything_on(tmp_path):
    settings = TINY | {"warmup": 50, "noise": 0, "reproducible": True, "validate_interval": 50}
    settings["env_args"] = {"bonus": 10}
    run = competitor.train(TARGET, tmp_path / "resumed", steps=100, averaging=0, **settings)
    competitor.train(resume=run, steps=200)
    status = run.status()
    assert [status[name] for name in ("steps", "memory", "episodes", "updates")] == [
        200,
        200,
        20,
        150,
    ]
    members = competitor.load(run, pick="ensemble").policy.members
    assert [member.step for member in members] == [50, 100, 150, 200]
    scalars = curves(run)
    assert [step for step, _ in scalars["train/train_reward"]] == list(range(10, 201, 10))
    assert [step for step, _ in scalars["validate/reward"]] == [50, 100, 150, 200]
    assert stored(run.path)[1]["head0.critics.weight0.step"] == 150

    # Without noise, and with no second warm-up, the next episode is the saved actor's own.
    [segment] = run.path.glob("checkpoint/memory-110-*")
    rows = storage.read_arrays(segment, "memory")[1]
    saved = competitor.load(run, pick=100)
    assert [saved.act(frame) for frame in rows["frame"][:10]] == pytest.approx(rows["action"][1:11])


def test_what_is_loaded_is_what_was_saved(copy):
    before, before_arrays = stored(copy)
    competitor.train(resume=copy)  # which has no steps left, so it only loads and saves
    after, after_arrays = stored(copy)
    assert after["number"] > before["number"]
    for part in ("rng", "validation", "segments"):
        assert after[part] == before[part]
    assert after_arrays.keys() == before_arrays.keys()
    assert all(np.array_equal(after_arrays[name], before_arrays[name]) for name in before_arrays)


def test_a_full_memory_keeps_only_the_segments_that_it_needs(tmp_path):
    run = competitor.train(TARGET, tmp_path / "run", steps=150, memory_size=220, **TINY)
    for steps in (300, 900):
        competitor.train(resume=run, steps=steps)
    competitor.train(resume=run)  # after which both checkpoints are of step 900
    assert [file.name for file in run.path.glob("checkpoint/memory-*")] == [
        "memory-770-990.safetensors"
    ]
    assert len(list(run.path.glob("checkpoint/learner-*"))) == 2
    assert competitor.train(resume=run, steps=1000).status()["memory"] == 200


def test_a_run_waits_for_a_farm_that_went_away(tmp_path):
    path = tmp_path / "run"
    with serving(TARGET) as farm, training(path, farm=farm.address) as trainer:
        wait_until(lambda: status(path)["steps"] > 200)
        farm.kill()
        assert any("saved, and waiting for a simulator" in line for line in trainer.stdout)
        reached = competitor.Run(path).manifest()["summary"]["steps"]
        with serving(TARGET, port=farm.address.rpartition(":")[2]):
            wait_until(lambda: status(path)["steps"] > reached + 200)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"window_length": 5}, "--window-length cannot change on resume: the run has 2"),
        ({"steps": 10}, "already at step 2000"),
        ({"env_args": {"low": [0, 0]}}, "keeps its env"),
    ],
)
def test_a_change_that_would_break_the_run_is_refused(copy, changes, message):
    with pytest.raises(SettingsError, match=message):
        competitor.train(resume=copy, **changes)


def test_a_closed_terminal_saves(tmp_path):
    path = tmp_path / "run"
    ours, theirs = pty.openpty()
    words = command("competitor", "train", TARGET, "--out", path, *flags(**TINY))
    on_terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(["setsid", "--ctty", *words], **on_terminal) as trainer:
        os.close(theirs)
        reached = wait_until(lambda: status(path)["steps"])
        os.close(ours)
        assert trainer.wait(60) == 128 + signal.SIGHUP
    assert status(path)["state"] == "interrupted"
    assert status(path)["steps"] >= reached


def test_a_stop_file_and_a_time_limit_each_save_and_exit_with_zero(tmp_path):
    path = tmp_path / "run"
    with training(path) as trainer:
        reached = wait_until(lambda: status(path)["steps"])
        (path / "stop").touch()
        assert "Found the stop file. Saved at step" in trainer.communicate(timeout=60)[0]
    first = status(path)
    assert (trainer.returncode, first["state"], first["reason"]) == (0, "stopped", "stop file")
    assert first["steps"] >= reached
    assert not (path / "stop").exists()

    (path / "stop").touch()  # one that is left over stops nothing
    second = competitor.train(resume=path, time_limit="0.05m").status()
    assert (second["state"], second["reason"]) == ("stopped", "time limit")
    assert second["memory"] == second["steps"] >= first["steps"]


def test_a_new_pace_counts_from_the_resume_and_a_new_size_keeps_the_memory(copy):
    before = status(copy)
    changes = {"updates_per_step": 2, "memory_size": 5000, "batch_size": 8, "noise": 0}
    after = competitor.train(resume=copy, steps=2100, **changes).status()
    assert (after["updates"], after["memory"]) == (before["updates"] + 200, 2100)


def test_a_run_resumes_on_another_machine_without_its_gpu_or_its_folders(tmp_path, monkeypatch):
    (old := tmp_path / "old").mkdir()
    monkeypatch.chdir(old)
    run = competitor.train(own_env(old), "run", steps=120, **TINY)
    content = storage.read_json(run.path / "run.json", "run")
    content["settings"]["device"] = "cuda"
    storage.write_json(run.path / "run.json", "run", content)
    monkeypatch.chdir(old.rename(tmp_path / "new"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "on the CPU" in succeeds("competitor", "train", "--resume", "run", "--steps", 200)
    assert status(tmp_path / "new" / "run")["memory"] == 200
    launches = competitor.Run("run").launches
    assert [launch["step"] for launch in launches] == [0, 120]
    assert launches[1]["command"] == "competitor train --resume run --steps 200"
    assert {"python", "torch", "competitor"} <= launches[1]["versions"].keys()


def test_an_env_that_was_edited_is_refused_at_resume_unless_allowed(tmp_path):
    run = competitor.train(own_env(tmp_path), tmp_path / "run", steps=50, **TINY)
    own_env(tmp_path, reward=2)
    with pytest.raises(Mismatch, match=r"trained on in the source of reward.py.*--allow-mismatch"):
        competitor.train(resume=run, steps=100)
    competitor.train(resume=run, steps=100, allow_mismatch=True)
    assert competitor.train(resume=run, steps=150).status()["recent_return"] == 10


def test_a_run_with_no_ensemble_resumes_from_the_middle_of_a_validation(train):
    class Stop:
        def on_turn(self, turn):
            return turn.step < 200

    run = train(steps=400, ace=0, validate_interval=200, validate_episodes=50, callbacks=[Stop()])
    assert run.manifest()["validation"]["stale"]
    assert competitor.train(resume=run).status()["state"] == "finished"
