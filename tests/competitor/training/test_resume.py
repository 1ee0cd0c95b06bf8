"""Stopping, by every means, and carrying on."""

import errno
import json
import os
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
    curves,
    fails,
    flags,
    serving,
    started,
    succeeds,
    wait_until,
)

import competitor
from competitor import storage
from competitor.errors import RunError, SettingsError


def status(path):
    return competitor.Run(path).status() if (path / "run.json").exists() else {"steps": 0}


def training(path, **settings):
    return started("competitor", "train", TARGET, "--out", path, *flags(**TINY | settings))


def stored(path):
    """The last checkpoint's manifest, and the learner's arrays."""
    [file] = path.glob("checkpoint/learner-*")
    return competitor.Run(path).manifest(), storage.read_arrays(file, "learner")[1]


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "copy")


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
    from competitor.training.metrics import Metrics

    lost = Metrics(path / "tensorboard", saved["steps"], 0)
    lost.episode(saved["steps"] + 100, 123.0)
    lost.close()
    shutil.copy(path / "latest.agent", path / "snapshots" / "99999999.agent")

    run = competitor.train(resume=path, steps=saved["steps"] + 300)
    steps, returns = zip(*curves(run)["train/train_reward"], strict=True)
    assert 123.0 not in returns
    assert 0 < np.diff(steps).min() <= np.diff(steps).max() < 20
    assert run.snapshots[-1] == run.status()["memory"] == saved["steps"] + 300


def test_resuming_carries_everything_on(tmp_path):
    settings = TINY | {"warmup": 50, "noise": 0, "reproducible": True, "validate_interval": 50}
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
    assert [file.name for file in run.path.glob("checkpoint/memory-*")] == [
        "memory-770-990.safetensors"
    ]
    assert competitor.train(resume=run, steps=1000).status()["memory"] == 200


def test_a_full_disk_leaves_the_last_checkpoint_whole(copy, monkeypatch):
    def replace(source, target):
        if "memory-" in str(target):
            raise OSError(errno.ENOSPC, "No space left on device")
        os.rename(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(os, "replace", replace)
        with pytest.raises(RunError, match="No space left on device"):
            competitor.train(resume=copy, steps=2100)
    assert status(copy)["steps"] == 2000
    assert competitor.train(resume=copy, steps=2100).status()["memory"] == 2100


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
    "pattern", ["run.json", "checkpoint.json", "checkpoint/memory-*", "checkpoint/learner-*"]
)
@pytest.mark.parametrize("missing", [False, True])
def test_a_damaged_run_is_named_and_left_as_it_is(copy, pattern, missing):
    [file] = copy.glob(pattern)
    file.unlink() if missing else file.write_bytes(file.read_bytes()[:-20])
    before = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
    del before[copy / "lock"]
    before.pop(copy / "live.json", None)
    with pytest.raises(RunError, match=file.name):
        competitor.train(resume=copy, steps=3000)
    assert {path: path.read_bytes() for path in before} == before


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
