"""`competitor.train` within somebody's program."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import pytest
import torch
from quirks import Echo
from support import ECHO, QUIRKS, TINY, Heard

import competitor
from envfarm import EnvfarmError

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def test_runs_in_two_threads_leave_handlers_and_torchs_threads_as_they_were(train):
    before = [*map(signal.getsignal, SIGNALS), torch.get_num_threads()]
    with ThreadPoolExecutor() as pool:
        futures = [
            pool.submit(train, name=name, steps=200, threads=3, fused=False) for name in "ab"
        ]
    runs = [*(future.result() for future in futures), train(steps=200)]
    assert [run.status()["steps"] for run in runs] == [200] * 3
    assert [*map(signal.getsignal, SIGNALS), torch.get_num_threads()] == before


def test_a_signal_saves_reaches_the_programs_handler_and_raises(train, tmp_path):
    class Terminate:
        def on_episode(self, episode):
            os.kill(os.getpid(), signal.SIGTERM)

    got = []
    before = signal.signal(signal.SIGTERM, lambda number, _: got.append(number))
    try:
        with pytest.raises(competitor.Interrupted, match="Saved at step"):
            train(steps=10**6, callbacks=[Terminate()])
    finally:
        signal.signal(signal.SIGTERM, before)
    assert got == [signal.SIGTERM]
    assert competitor.Run(tmp_path / "run").status()["state"] == "interrupted"


def test_a_lambda_trains_is_never_stored_and_is_asked_for_again(tmp_path, monkeypatch):
    secret = "swordfish"
    run = competitor.train(lambda: Echo(frames=len(secret)), tmp_path / "run", steps=20, **TINY)
    assert competitor.evaluate(run, episodes=1)["lengths"] == [9]
    files = filter(os.path.isfile, run.path.rglob("*"))
    assert not any(secret.encode() in file.read_bytes() for file in files)

    monkeypatch.setattr("envfarm.envs.handed._pickles", {})  # as in a later program
    with pytest.raises(EnvfarmError, match="Give it again"):
        competitor.train(resume=run, steps=40)
    again = competitor.train(lambda: Echo(frames=9), resume=run, steps=40)
    assert again.status()["steps"] == 40


def test_an_env_object_and_an_id_that_only_this_program_registered_work(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", lambda: Echo(frames=3))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    run = competitor.train(spec.id, tmp_path / "run", steps=12, **TINY)
    assert run.status()["episodes"] == 4
    assert competitor.evaluate(run, env=Echo(frames=7), episodes=1)["lengths"] == [7]


def test_the_env_gets_its_arguments_as_they_were_given_also_after_a_resume(train):
    heard, args = Heard(), {"goal": (1, [2, (3,)]), "weights": {"a": (0.5,)}}
    run = train(ECHO, env_args=args, steps=4, callbacks=[heard])
    competitor.train(resume=run, steps=8, callbacks=[heard])
    assert [episode.info["arguments"] for episode in heard.episodes] == [repr(args)] * 2


def test_an_env_that_requires_a_seed_gets_another_in_each_worker(tmp_path):
    heard = Heard()
    settings = TINY | {"workers": 2, "reproducible": True, "callbacks": [heard]}
    competitor.train(f"{QUIRKS}:seeded", tmp_path / "run", steps=400, **settings)
    assert len({episode.info["arguments"] for episode in heard.episodes}) == 2


def test_a_lambda_may_make_the_ids_of_the_program_and_of_installed_simulators(
    tmp_path, monkeypatch
):
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", lambda: Echo(frames=3))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)

    def make():
        gymnasium.make("InvertedPendulumBulletEnv-v0").close()
        return gymnasium.make("Mine-v0", disable_env_checker=True)

    assert competitor.train(make, tmp_path / "run", steps=12, **TINY).status()["episodes"] == 4


def test_a_lambda_takes_the_place_of_an_id_only_when_asked_and_without_its_arguments(tmp_path):
    run = competitor.train(ECHO, tmp_path / "run", env_args={"frames": 2}, steps=4, **TINY)
    with pytest.raises(competitor.CompetitorError, match="allow_mismatch=True"):
        competitor.train(lambda: Echo(), resume=run, steps=8)
    assert competitor.evaluate(run, env=lambda: Echo(frames=5), episodes=1)["lengths"] == [5]


def test_a_run_whose_folder_is_deleted_says_so(train, tmp_path):
    class Delete:
        def on_episode(self, episode):
            shutil.rmtree(tmp_path / "run", ignore_errors=True)

    with pytest.raises(competitor.CompetitorError, match="was deleted while it trained"):
        train(ECHO, steps=50, callbacks=[Delete()])
