import signal
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from support import SIMS

from competitor.cli.main import main
from competitor.errors import CompetitorError
from competitor.policy.ace import Ensemble, Member
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from competitor.runs.agent import Agent, Task
from competitor.video import Video
from envfarm.envs.actions import ActionScale
from envfarm.envs.layout import Layout

FILMING = """
import pathlib, sys, numpy
from competitor.video import Video
with Video(pathlib.Path(sys.argv[1])) as video:
    for frame in range(10**6):
        video.frame(lambda: numpy.full((200, 200, 3), 0.5), 20)
        if frame == 10:
            print(flush=True)
"""


def frames(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(data, np.uint8).reshape(height, width, 3) for data in reader])


@pytest.mark.parametrize(("name", "shape"), [("a.mp4", (2, 8, 10, 3)), ("a.GIF", (2, 7, 9, 3))])
def test_floats_of_odd_and_changing_sizes_are_filmed_in_silence(
    tmp_path, capfd, caplog, name, shape
):
    with Video(tmp_path / name) as video:
        video.frame(lambda: np.full((7, 9, 3), 0.8), 10)
        video.frame(lambda: np.full((20, 11), 0.4), 10)
    assert (capfd.readouterr().err, caplog.text) == ("", "")
    film = frames(tmp_path / name)[[0, -1]]
    assert film.shape == shape
    assert film.mean((1, 2, 3)) == pytest.approx([204, 102], abs=3)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_film_leaves_a_whole_file_or_none(tmp_path, number):
    command = [sys.executable, "-c", FILMING, tmp_path / "a.mp4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
    if number == signal.SIGKILL:
        assert not list(tmp_path.iterdir())
    else:
        assert (process.returncode, [*tmp_path.iterdir()]) == (143, [tmp_path / "a.mp4"])
        assert len(frames(tmp_path / "a.mp4")) > 10


def test_a_film_that_fails_leaves_the_old_file(tmp_path):
    (old := tmp_path / "a.mp4").write_text("old")
    with pytest.raises(CompetitorError, match="drew no picture"), Video(old) as video:
        video.frame(lambda: np.zeros((8, 8, 3)), 10)
        video.frame(lambda: None, 10)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_play_films_from_the_camera_and_at_the_size_asked_for(tmp_path, capsys):
    env_id, one = f"{SIMS}/awkward.py:Awkward", np.ones(1, np.float32)
    actor = {"weight0": one.reshape(1, 1, 1), "bias0": one.reshape(1, 1, 1)}
    policy = Ensemble([Member(Normaliser(one, one), actor, {}, 0)], "mean")
    pipeline = Pipeline(1, Layout.record([0.0]), 1, ActionScale(-one, one))
    Agent(pipeline, policy, Task(env_id, frame_limit=2), None).save(tmp_path / "a.agent")
    words = ["play", str(tmp_path / "a.agent"), "--env", env_id, "--camera", "side"]
    assert main([*words, "--size", "40x16", "--video", str(tmp_path / "a.mp4")]) == 0
    film = frames(tmp_path / "a.mp4")
    assert film.shape == (2, 16, 40, 3)
    assert film.mean((0, 1, 2)) == pytest.approx([0, 0, 255], abs=5)
    assert main(words) == 1
    assert "Add `--video" in capsys.readouterr().err
