"""Saves that fail, files that rot, and the formats of earlier releases."""

import errno
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import testbed
from support import FIXTURES, TARGET, TINY, curves, fails, flags, serving, status, succeeds

import competitor
from competitor import storage
from competitor.errors import RunError
from competitor.memory.ring import Ring
from competitor.runs import checkpoints, tables
from competitor.runs.recovery import recover


@pytest.fixture(scope="module")
def farm():
    with serving(TARGET, capacity=2) as process:
        yield process.address


@pytest.fixture(scope="module")
def twice_saved(tmp_path_factory, farm):
    """Its checkpoints are of steps 200 and 300, and share the segment of the first 200."""
    path = tmp_path_factory.mktemp("twice") / "run"
    close = {"env_args": {"bonus": 10}}  # so that no snapshot counts as collapsed
    competitor.train(TARGET, path, farm=farm, steps=200, validate_interval=100, **close, **TINY)
    return competitor.train(resume=path, steps=300).path


@pytest.fixture
def path(twice_saved, tmp_path):
    return shutil.copytree(twice_saved, tmp_path / "run")


def spoil(file, how):
    data = file.read_bytes()
    flipped = data[:-30] + bytes([data[-30] ^ 1]) + data[-29:]
    file.unlink() if how == "missing" else file.write_bytes(flipped if how == "bit" else data[:-20])


@pytest.mark.parametrize("how", ["missing", "cut", "bit"])
@pytest.mark.parametrize(
    "name", ["checkpoint.json", "checkpoint/learner-4*", "checkpoint/memory-220-*"]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_says_so(path, name, how, capsys):
    [file] = path.glob(name)
    spoil(file, how)
    run = competitor.train(resume=path, steps=350)
    said = capsys.readouterr().out
    assert f"{file} is " in said
    assert "Fell back to the checkpoint before, of step 200" in said
    assert run.status()["memory"] == 350
    assert [row["steps"] for row in tables.read(path / "episodes.csv")] == list(range(10, 351, 10))
    assert [step for step, _ in curves(run)["train/train_reward"]] == list(range(10, 351, 10))
    assert len(list(path.glob("damaged/*"))) == 3 - (how == "missing")


@pytest.mark.parametrize(
    ("name", "words", "memory"),
    [
        ("checkpoint/memory-0-*", "without its 220 frames", 150),
        ("run.json", "Took its copy", 350),
        ("best.agent", "Carrying on without it", 350),
        ("snapshots/200.agent", "Carrying on without it", 350),
    ],
)
def test_damage_to_any_other_file_costs_only_that_file(path, name, words, memory, capsys):
    [file] = path.glob(name)
    spoil(file, "bit")
    run = competitor.train(resume=path, steps=350)
    said = capsys.readouterr().out
    assert words in said
    assert "from step 300" in said
    assert run.status()["memory"] == memory
    assert run.agent("best").score == run.status()["best_score"]
    competitor.train(resume=path)
    assert "damaged" not in capsys.readouterr().out.replace(str(path), "")


def test_a_run_with_no_whole_checkpoint_is_named_and_left_as_it_is(path):
    for file in path.glob("checkpoint/learner-*"):
        spoil(file, "bit")
    (path / "live.json").unlink(missing_ok=True)
    before = {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    with pytest.raises(RunError, match=r"learner-4.safetensors is damaged"):
        competitor.train(resume=path, steps=400)
    assert {file: file.read_bytes() for file in path.rglob("*") if file.is_file()} == before


class Killed(BaseException):
    """After which nothing more reaches the disk."""


@pytest.mark.parametrize("failure", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failure_at_any_write_rename_or_sync_leaves_a_whole_checkpoint(
    twice_saved, tmp_path, monkeypatch, failure
):
    from competitor.monitoring.events import Listeners
    from competitor.rollout.messages import Setup
    from competitor.training.loop import Trainer
    from competitor.workers.crew import Crew
    from competitor.workers.leases import Leases

    def failing(name, function):
        def call(*arguments):
            calls.append(name)
            if len(calls) == nth and name == "write":
                with function(*arguments) as file:
                    file.write(b"half of it")
            if len(calls) == nth or (len(calls) > nth and isinstance(failure, Killed)):
                raise failure
            return function(*arguments)

        return call

    old, outcomes = competitor.Run(twice_saved), []
    with Leases(old.task, old.farm, None, 1) as leases:
        for nth in itertools.count(1):
            run, calls = competitor.Run(shutil.copytree(twice_saved, tmp_path / str(nth))), []
            with Crew([], 0, leases, Setup(run.pipeline)) as crew:
                trainer = Trainer(run, crew, Listeners(()), quiet=True)
            frames = np.ones((7, 1), np.float32)
            memory = trainer.heads.memory.ring
            memory.extend(memory.begin(frames[0]), frames, frames[:, 0], frames, fell=True)
            with monkeypatch.context() as patched:
                patched.setattr(storage, "open", failing("write", open), raising=False)
                patched.setattr(tables, "open", failing("append", open), raising=False)
                for name in ("replace", "fsync", "unlink"):
                    patched.setattr(os, name, failing(name, getattr(os, name)))
                try:
                    trainer._save("running")
                    break
                except (Killed, OSError):
                    pass
            found = recover(run, restored := Ring(1000, 1, 1))
            assert not found.notes
            assert restored.transitions == found.manifest["summary"]["memory"]
            assert competitor.load(run, "latest")
            outcomes.append(restored.transitions)
    assert set(calls) == {"write", "append", "replace", "fsync", "unlink"}
    assert len(outcomes) == len(calls) > 25
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {300, 307}
    assert competitor.train(resume=tmp_path / "12", steps=320).status()["memory"] == 320


@pytest.mark.skipif(not testbed.is_possible(), reason="needs root, to mount a small disk")
def test_a_disk_that_really_fills_gives_one_error_and_a_run_that_resumes(tmp_path, farm):
    (disk := tmp_path / "disk").mkdir()
    words = [TARGET, "--out", disk / "run", *flags(farm=farm, checkpoint_seconds=0.2, **TINY)]
    script = 'mount -t tmpfs -o size=600k none "$0" && "$@"; s=$?; cp -r "$0/run" "$0/.."; exit $s'
    command = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        disk,
        testbed.program("competitor"),
        "train",
    ]
    result = subprocess.run([*command, *words], capture_output=True, text=True, timeout=200)
    assert result.returncode == 1
    [error] = result.stderr.splitlines()
    assert "No space left on device. The last checkpoint is whole" in error
    steps = status(tmp_path / "run")["steps"] + 50
    assert competitor.train(resume=tmp_path / "run", steps=steps).status()["memory"] == steps > 50


def test_kills_at_random_moments_leave_a_run_that_resumes(tmp_path):
    script = Path(testbed.__file__).with_name("bench_kills.py")
    assert '"kills": 8' in succeeds("python", script, "--kills", 8, "--out", tmp_path)


def test_a_save_writes_only_new_rows_and_full_segments_go_ahead_of_it(path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SEGMENT_BYTES", 21 * 100)  # 100 rows
    written, replace = [], storage.replace
    monkeypatch.setattr(storage, "replace", lambda f, *a: written.append(f.name) or replace(f, *a))
    competitor.train(resume=path, steps=550)
    segments = [name.partition(".")[0] for name in written if name.startswith("memory-")]
    assert segments == ["memory-330-430", "memory-430-530", "memory-530-605"]
    last_save = written[written.index("memory-530-605.safetensors") :]
    assert len(last_save) == 5


def test_snapshots_are_pruned_to_the_newest_the_best_and_the_ensembles(tmp_path, farm):
    settings = TINY | {"validate_interval": 50, "keep_snapshots": 2, "ace": 3, "warmup": 10_000}
    run = competitor.train(TARGET, tmp_path / "run", farm=farm, steps=600, **settings)
    rows = tables.read(run.path / "validations.csv")
    steps = [row["steps"] for row in rows]
    best = [row["steps"] for row in sorted(rows, key=lambda row: (row["actor"], row["steps"]))[-3:]]
    assert len(steps) > 5
    assert run.snapshots == sorted({*steps[-2:], *best})


@pytest.mark.parametrize("version", sorted(folder.name for folder in FIXTURES.iterdir()))
def test_a_run_and_an_agent_of_each_format_version_open_whole(version, tmp_path):
    folder = shutil.copytree(FIXTURES / version, tmp_path / version)
    run = competitor.Run(folder / "run")
    before = run.status()
    assert (before["steps"], before["memory"], before["snapshots"]) == (400, 400, [200, 400])
    scored = competitor.evaluate(folder / "ensemble.agent", episodes=1, seed=1_000_000)
    assert scored["mean"] == pytest.approx(competitor.load(folder / "ensemble.agent").score, 1e-3)

    after = competitor.train(resume=run, steps=600, allow_mismatch=True).status()
    assert (after["memory"], after["updates"], after["episodes"]) == (600, 500, 6)
    assert (after["snapshots"], after["best_score"] >= before["best_score"]) == (
        [200, 400, 600],
        True,
    )
    assert [row["episode"] for row in tables.read(run.path / "episodes.csv")[-2:]] == [5, 6]
    assert (competitor.Run(run).config.run.keep_snapshots is None) == (version == "v1")

    from competitor.report.history import History

    history = History(competitor.Run(run))
    assert history.curve("episodes.csv", "steps", "real_return")[0].tolist() == [
        *range(100, 601, 100)
    ]
    assert history.curve("validations.csv", "steps", "actor")[0].tolist() == [200, 400, 600]


def test_a_later_format_is_refused_with_the_fix(path):
    file = path / "checkpoint.json"
    file.write_text(file.read_text().replace('"version": 2', '"version": 99'))
    assert "Upgrade competitor" in fails("competitor", "status", path)
