"""A run, while its farms and simulators come, go and misbehave."""

import os
import signal
from itertools import pairwise

import psutil
import pytest
from support import LEAKY, SIMS, TARGET, TINY, own_env, serving, status, training, wait_until

import competitor
from competitor.errors import CompetitorError
from competitor.memory.ring import START, Ring
from competitor.runs import tables
from competitor.runs.recovery import recover
from envfarm import Farmer, Mismatch, fastenv
from envfarm.envs import catalogue


def leased(*farms):
    return [farm["leased"] for farm in Farmer([farm.address for farm in farms]).status()]


def hears(trainer, words):
    return any(words in line for line in trainer.stdout)


def test_farms_join_and_leave_by_the_list_and_a_bad_edit_changes_nothing(tmp_path):
    path, listed = tmp_path / "run", tmp_path / "farms.txt"
    with serving(TARGET) as first, serving(TARGET, capacity=2) as second:
        listed.write_text(first.address)
        with training(path, farm=listed, workers=5, validate_episodes=0) as trainer:
            wait_until(lambda: status(path)["steps"])
            listed.write_text(f"{first.address}\n{second.address}\n")
            wait_until(lambda: leased(first, second) == [1, 2])
            listed.write_text("oops, a typo here")
            assert hears(trainer, "The farm list stays as it was")
            assert leased(first, second) == [1, 2]
            listed.write_text(f"{second.address} 1\n")
            wait_until(lambda: leased(first, second) == [0, 1])
            trainer.terminate()
            trainer.wait(60)
    rows = tables.read(path / "episodes.csv")
    assert {row["farm"] for row in rows} == {first.address, second.address}
    assert {(row["end"], row["length"]) for row in rows} == {("timed out", 10)}
    assert status(path)["faults"] == 0


def test_a_run_finishes_without_waiting_for_a_worker_that_is_stuck(tmp_path):
    path = tmp_path / "run"
    with serving(TARGET, capacity=2, step_timeout=3600) as farm:
        settings = {"workers": 2, "steps": 1500, "validate_episodes": 0, "env_arg": "delay=0.002"}
        with training(path, farm=farm.address, **settings) as trainer:
            wait_until(lambda: status(path)["steps"])
            psutil.Process(farm.pid).children()[0].suspend()
            assert trainer.wait(120) == 0
        wait_until(lambda: leased(farm) == [0])
    assert (status(path)["steps"], status(path)["memory"]) == (1500, 1500)


@pytest.mark.parametrize("trouble", ["raise", "segfault"])
def test_through_faults_and_recycling_memory_holds_only_true_transitions(tmp_path, trouble):
    args = {"trouble": trouble, "chance": 0.25}
    settings = TINY | {"workers": 2, "validate_episodes": 0, "recycle_episodes": 5}
    run = competitor.train(LEAKY, tmp_path / "run", env_args=args, steps=350, **settings)
    episodes = tables.read(run.path / "episodes.csv")
    cut = [row["length"] for row in episodes if row["end"] == "fault"]
    assert len(cut) == run.status()["faults"] == run.status()["faults_by_farm"]["embedded"] > 0
    assert max(cut) == 4 if trouble == "raise" else max(cut) <= 4  # the steps before it are kept

    memory = Ring(1000, 1, 1)
    recover(run, memory)
    rows = memory.rows(0, memory.written)
    following = {before: row for row, before in enumerate(rows["previous"])}
    starts = {
        rows["frame"][r][0]: r for r, before in enumerate(rows["previous"]) if before == START
    }
    env = fastenv(catalogue.make(LEAKY, args)[0])
    for episode in (episode for episode in episodes if episode["length"]):
        row, total = starts[env.reset(seed=episode["seed"])[0][0]], 0
        for _ in range(episode["length"]):
            row = following[row]
            frame, reward, *_ = env.step(rows["action"][row])
            assert (frame, reward) == (rows["frame"][row], pytest.approx(rows["reward"][row]))
            total += reward
        assert row not in following
        assert episode["real_return"] == pytest.approx(total) == episode["shaped_return"]
    assert not rows["terminal"].any()
    assert all(a["steps"] <= b["steps"] for a, b in pairwise(episodes))


def test_a_simulator_that_stops_starting_ends_the_run_with_one_error(tmp_path):
    path, expired = tmp_path / "run", tmp_path / "expired"
    env = f"{SIMS}/toys.py:unless_there_is"
    with training(path, env, env_arg=f"file={expired}") as trainer:
        reached = wait_until(lambda: status(path)["steps"])
        expired.touch()
        os.kill(psutil.Process(trainer.pid).children(recursive=True)[-1].pid, signal.SIGKILL)
        said = trainer.communicate(timeout=200)[0]
    assert trainer.returncode == 1
    assert said.count("licence has expired") == 1
    assert "fails at every start" in said.splitlines()[-1]
    assert status(path)["state"] == "failed"
    assert status(path)["steps"] >= reached


def test_a_farm_with_other_code_is_refused_at_the_start_and_passed_over_later(tmp_path):
    edited, forgotten = own_env(tmp_path / "a", reward=2), own_env(tmp_path / "b")
    path, listed = tmp_path / "run", tmp_path / "farms.txt"
    with serving(edited) as good, serving(forgotten) as stale:
        both = [good.address, stale.address]
        with pytest.raises(Mismatch, match=f"{stale.address} differs.*reward.py"):
            competitor.train(edited, path, farm=both, steps=50)
        assert not path.exists()
        listed.write_text(good.address)
        with training(path, edited, farm=listed, workers=2) as trainer:
            wait_until(lambda: status(path)["steps"])
            listed.write_text("\n".join(both))
            assert hears(trainer, f"{stale.address} differs")
            reached = status(path)["steps"]
            wait_until(lambda: status(path)["steps"] > reached + 500)
    assert {row["real_return"] for row in tables.read(path / "episodes.csv")} == {10}


def test_a_farm_still_answers_a_trainer_of_the_first_release(trained):
    request = {"stages": trained.pipeline.to_data(), "frame_limit": None, "policy": None}
    request |= {
        "start": {"seed": 1, "noise": 0, "noise_correlation": 0},
        "steps": 50,
        "record": True,
    }
    with serving(TARGET) as farm:
        reply = Farmer(farm.address).acq_env(args=trained.task.args).run("rollout", request)
    assert list(reply) == ["first", "actions", "rewards", "frames", "end", "real_return", "length"]
    assert (reply["end"], reply["length"]) == ("timed out", 10)


def test_a_memory_too_large_for_the_machine_is_refused_with_the_size_that_fits(tmp_path):
    with pytest.raises(CompetitorError, match=r"--memory-size (\d+) would fit") as caught:
        competitor.train(TARGET, tmp_path / "run", memory_size=10**11, steps=10, **TINY)
    fits = int(str(caught.value).split()[-3])
    assert 0.3 < fits * 29 / psutil.virtual_memory().available < 1  # 29 bytes a row
    run = competitor.train(TARGET, tmp_path / "run", memory_size=fits // 4, steps=10, **TINY)
    assert run.status()["steps"] == 10
