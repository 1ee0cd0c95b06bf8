"""A run folder that is moved, copied, old, long or out of reach."""

import errno
import os
import shlex
import shutil
import signal
import subprocess
import tracemalloc

import pytest
from support import (
    TARGET,
    TINY,
    command,
    flags,
    own_env,
    serving,
    started,
    status,
    training,
    wait_until,
)

import competitor
from competitor import storage
from competitor.cli.main import main
from competitor.errors import CompetitorError, RunError
from competitor.runs import tables


def test_a_live_run_follows_its_folder_and_leaves_a_new_one_at_the_old_path_alone(train, tmp_path):
    old, new = tmp_path / "run", tmp_path / "moved"

    class Move:
        def on_episode(self, episode):
            if not new.exists():
                old.rename(new)
                train(steps=30, seed=7)
                self.files = {file: file.read_bytes() for file in old.rglob("*.*")}

    first = train(steps=300, callbacks=[move := Move()])
    assert (first.path, first.status()["steps"]) == (new, 300)
    assert {file: file.read_bytes() for file in old.rglob("*.*")} == move.files


def test_a_copied_project_uses_its_own_simulator(tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    competitor.train(own_env(first), first / "runs/a", steps=10, **TINY)
    shutil.copytree(first, second)
    own_env(second, reward=3)
    score = competitor.evaluate(second / "runs/a", episodes=1)
    assert score["mean"] == 15
    assert f"{second}/sim.py" in score["agent"]
    assert f"{first}/sim.py" in score["agent"]
    run = competitor.train(resume=second / "runs/a", steps=20, allow_mismatch=True)
    assert tables.read(run.path / "episodes.csv")[-1]["real_return"] == 15


def test_a_bug_is_shown_once_and_the_printed_command_resumes_when_it_is_mended(tmp_path, capsys):
    env = own_env(folder := tmp_path / "my project")
    (folder / "reward.py").write_text("")
    with pytest.raises(CompetitorError, match="Mend that, then: ") as caught:
        competitor.train(env, folder / "a run", steps=20, **TINY)
    assert capsys.readouterr().out.count('sim.py", line 8, in step') == 1
    own_env(folder)
    words = shlex.split(str(caught.value).rpartition("then: ")[2])
    assert main(words[1:]) == 0
    assert status(folder / "a run")["steps"] == 20


def test_a_resume_reads_only_the_end_of_a_long_table(copy):
    file = copy / "episodes.csv"
    heading, row = file.read_text().splitlines(keepends=True)[:2]
    rest = row.partition(",")[2]
    file.write_text(heading + "".join(f"{n},{rest}" for n in range(1, 100_011)))
    tracemalloc.start()
    tables.Table(competitor.Run(copy), tables.EPISODES, 100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * file.stat().st_size  # as dicts, its rows would take ten times its size
    assert file.read_text().endswith(f"\n100000,{rest}")


@pytest.mark.parametrize(
    ("code", "remedy"),
    [(errno.EACCES, "Allow writing"), (errno.ENOSPC, "Make room"), (errno.EIO, "Mend that")],
)
def test_a_write_that_fails_gives_its_real_cause(train, monkeypatch, code, remedy):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(storage, "replace", refuse)
    with pytest.raises(RunError, match=f"{os.strerror(code)}.*{remedy}"):
        train(steps=10)


def test_a_run_goes_on_when_nobody_reads_its_output(tmp_path, toy_farm):
    settings = flags(**TINY, steps=300, farm=toy_farm)
    words = command("competitor", "train", TARGET, "--out", tmp_path / "run", *settings)
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert status(tmp_path / "run")["state"] == "finished"


def test_sigterm_to_the_whole_group_is_no_fault_of_the_simulator(tmp_path):
    with training(path := tmp_path / "run", steps=10**7) as process:
        wait_until(lambda: status(path)["steps"] > 100)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM
    assert (status(path)["state"], status(path)["faults"]) == ("interrupted", 0)


def test_a_resume_may_validate_on_more_episodes_and_then_rescores_its_best(train):
    run = competitor.train(resume=train(steps=100), steps=200, validate_episodes=5)
    score = competitor.evaluate(run, episodes=5, seed=1_000_000, farm=run.farm)["mean"]
    assert run.status()["best_score"] == run.agent().score == pytest.approx(score)


def test_a_resume_waits_for_its_farm_and_says_so(tmp_path):
    with serving(TARGET) as farm:
        run = competitor.train(TARGET, tmp_path / "run", farm=farm.address, steps=10, **TINY)
    with started("competitor", "train", "--resume", run.path, "--steps", 20) as trainer:
        assert "waiting for a simulator" in trainer.stdout.readline()
        with serving(TARGET, port=farm.address.rpartition(":")[2]):
            assert trainer.wait(60) == 0
    assert status(run.path)["steps"] == 20
