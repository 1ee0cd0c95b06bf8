import json
import os
import pty
import shutil
import socket
import subprocess
import sys
import termios
from contextlib import suppress

import imageio_ffmpeg
import numpy as np
import pytest
from support import COUNTER, HOPPER, SIMS, TARGET, TINY, command, fails, flags, serving, succeeds

import competitor

NO_DISPLAY = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY")}


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    """The agent file of a Hopper that has not learnt, and soon falls."""
    out = tmp_path_factory.mktemp("hopper") / "run"
    return competitor.train(HOPPER, out, steps=20, max_episode_length=24, **TINY).agent_path("best")


@pytest.mark.parametrize(
    ("module", "words"),
    [("competitor.cli.main", ["train", "-h"]), ("envfarm.cli", ["serve", "-h"])],
)
def test_help_loads_nothing_heavy(module, words):
    script = f"""
import atexit, sys, {module} as cli
heavy = {{"numpy", "torch", "gymnasium", "Pyro4"}}
atexit.register(lambda: print("loaded", heavy & set(sys.modules)))
cli.main({words})
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.startswith("usage:")
    assert said.endswith("loaded set()\n")


def test_help_shows_the_main_settings_and_help_all_the_rest():
    brief, whole = (succeeds("competitor", "train", flag) for flag in ("--help", "--help-all"))
    assert len(brief.splitlines()) < 90
    assert "--steps" in brief and "--help-all" in brief
    for flag in ("--tau", "--epsilon-end", "--mirror"):
        assert (flag in brief, flag in whole) == (False, True)


def test_evaluate_gives_the_same_episodes_on_any_farm(trained):
    words = ["evaluate", trained.path, "--pick", "ensemble", "--episodes", "5", "--json"]
    here = json.loads(succeeds("competitor", *words, "--workers", "1"))
    with serving(TARGET, capacity=2) as farm:
        assert json.loads(succeeds("competitor", *words, "--farm", farm.address)) == here
    assert here["mean"] == pytest.approx(np.mean(here["returns"]))
    assert here["std"] == pytest.approx(np.std(here["returns"]))
    assert len(set(here["returns"])) == 5
    assert (here["lengths"], here["falls"]) == ([10] * 5, 0)
    assert here["actors"] == here["critics"] == len(trained.agent("ensemble").policy.members) > 1


def test_evaluate_counts_falls_apart_from_time_limits_and_faults(tmp_path, trained):
    run = competitor.train(COUNTER, tmp_path / "run", steps=10, **TINY)
    said = succeeds("competitor", "evaluate", run.path, "--env-arg", "fall_at=3")
    assert said.startswith(f"Took best of {run.path}")
    assert "mean 6.0" in said
    assert "falls   10" in said
    score = competitor.evaluate(trained, env_args={"trouble": "nan", "chance": 0.5})
    assert (score["falls"], score["faults"] + len(score["returns"])) == (0, 10)
    assert score["faults"] > 0


def test_a_lone_agent_file_imports_nothing_until_its_env_is_named(trained):
    file = trained.agent_path("best")
    assert "name it with --env" in fails("competitor", "evaluate", file)
    assert "10 episodes" in succeeds("competitor", "evaluate", file, "--env", TARGET)
    assert "does not fit" in fails("competitor", "evaluate", file, "--env", "Pendulum-v1")


def test_status_reads_a_stopped_run(trained):
    said = succeeds("competitor", "status", trained.path)
    assert "finished" in said
    assert "2000 of 2000" in said


def test_a_terminal_gets_a_bar_with_return_speed_and_time_left(tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    words = command(
        "competitor", "train", TARGET, "--out", tmp_path / "run", *flags(steps=300, **TINY)
    )
    said = b""
    with subprocess.Popen(words, stdout=theirs, stderr=theirs), suppress(OSError):
        os.close(theirs)
        while data := os.read(ours, 4096):
            said += data
    os.close(ours)
    [*_, bar] = (line for line in said.decode().splitlines() if "100%|" in line)
    assert all(part in bar for part in ("300/300, return -", "steps/s", "left"))


def film(path):
    header, *frames = imageio_ffmpeg.read_frames(
        str(path), output_params=["-fps_mode", "passthrough"]
    )
    return header, [np.frombuffer(frame, np.uint8) for frame in frames]


@pytest.mark.parametrize(("name", "rate"), [("hop.mp4", 30), ("new/Hop.GIF", 20)])
def test_a_video_is_written_without_a_display(hopper, tmp_path, name, rate):
    said = succeeds("competitor", "play", hopper, "--video", tmp_path / name, env=NO_DISPLAY)
    header, frames = film(tmp_path / name)
    length = int(said.split(" frames.")[0].split()[-1])
    assert (header["size"], len(frames)) == ((320, 240), -(-length * rate // 60))
    assert frames[0].std() > 10
    assert not np.array_equal(frames[0], frames[-1])


def test_an_old_env_is_filmed_and_one_that_cannot_draw_says_so(trained, tmp_path):
    run = competitor.train(f"{SIMS}/untidy.py:Untidy-v0", tmp_path / "run", steps=10, **TINY)
    succeeds("competitor", "play", run.path, "--video", tmp_path / "a.mp4", "--speed", "0.5")
    header, frames = film(tmp_path / "a.mp4")
    assert (header["fps"], len(frames)) == (15, 5)
    assert "cannot draw" in fails("competitor", "play", trained.path, "--video", tmp_path / "b.mp4")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.mp4", "run"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("display", [{}, {"DISPLAY": "no display at all"}])
def test_play_without_a_working_display_offers_a_video(hopper, display):
    assert "--video" in fails("competitor", "play", hopper, env=NO_DISPLAY | display)


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb for a screen")
def test_play_runs_in_the_simulators_window(hopper):
    server = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as screen:
        try:
            display = {"DISPLAY": ":" + screen.stdout.readline().strip()}
            said = succeeds("competitor", "play", hopper, env=NO_DISPLAY | display)
        finally:
            screen.terminate()
    assert f"return {competitor.evaluate(hopper, episodes=1)['mean']:.1f}" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["Pendulm-v1"], "Did you mean Pendulum-v1"),
        (["Pendulum-v1", "--algo", "dqn"], "discrete"),
        ([TARGET, "--env-arg", "hihg=2"], "unexpected keyword argument 'hihg'"),
        ([f"{SIMS}/toys.py:needs_size"], "missing a required argument: 'size'"),
        ([TARGET, "--env-arg", "high"], "write KEY=VALUE"),
        ([TARGET, "--action_repeat", "0"], "--action-repeat must be at least 1"),
        ([TARGET, "--stesp", "5"], "try --steps"),
        ([TARGET, "--gamma", "0.9"], "--discount"),
        ([TARGET, "--farm", "CLOSED"], "Cannot reach a farm"),
        ([], "Give an env's id"),
    ],
)
def test_a_run_that_cannot_start_says_why_and_leaves_nothing(tmp_path, words, message):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        words = [word.replace("CLOSED", f"127.0.0.1:{closed.getsockname()[1]}") for word in words]
        assert message in fails("competitor", "train", *words, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_wrong_path_or_pick_is_explained(trained, tmp_path):
    assert "no run or agent file" in fails("competitor", "evaluate", tmp_path / "nothing")
    assert "is not a run" in fails("competitor", "status", tmp_path)
    assert "Pick one of: best, latest, ensemble, 400" in fails(
        "competitor", "play", trained.path, "--pick", "7"
    )
    assert ".mp4 or .gif" in fails("competitor", "play", trained.path, "--video", "a.avi")
