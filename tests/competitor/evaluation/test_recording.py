import html
import json
import shutil

import numpy as np
import pytest
from support import CLIFF, TINY, fails, succeeds

import competitor
from competitor.evaluation.strays import Ranges
from competitor.report.writing import write_report
from competitor.runs.recording import Recording


@pytest.fixture(scope="module")
def cliff(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cliff")
    settings = TINY | {"steps": 600, "shape": ["-3 * fell"], "discount": 0.5, "action_repeat": 2}
    run = competitor.train(CLIFF, folder / "run", **settings)
    succeeds("competitor", "evaluate", run.path, "--episodes", 8, "--record", folder / "run/<i>")
    return run


def test_a_recorded_episode_is_plain_arrays_of_what_happened(cliff):
    index = json.loads((cliff.path / "<i>/record.json").read_text())
    assert [episode["end"] for episode in index["episodes"]] == ["timed out", "fell"] * 4
    with np.load(cliff.path / "<i>/episode-1.npz") as arrays:
        assert arrays["observations"][-2:, 1].tolist() == [3, 5]
        assert arrays["rewards"].tolist() == arrays["frames"].tolist() == [2] * 15
        assert arrays["info.reward_alive"].tolist() == [1] * 15
        assert arrays["shape.fell"].tolist() == [0] * 14 + [-3]
        assert arrays["q"][:10] == pytest.approx(2 / (1 - 0.5), abs=1)
        agent = cliff.agent()
        for observation, action in zip(arrays["observations"], arrays["actions"], strict=False):
            agent.reset()
            assert agent.act(observation) == pytest.approx(action)


def test_an_episode_that_takes_many_calls_is_recorded_whole(trained, toy_farm, tmp_path):
    slow = {"env_args": {"delay": 0.1}, "farm": toy_farm, "film": False}
    score = competitor.evaluate(trained, episodes=1, record=tmp_path, **slow)
    with np.load(tmp_path / "episode-0.npz") as arrays:
        misses = np.abs(arrays["actions"] - arrays["observations"][:-1]) / [4, 10]
        assert arrays["rewards"] == pytest.approx(-misses.mean(1), abs=1e-6)
        assert arrays["rewards"].sum() == pytest.approx(score["mean"])
        assert len(arrays["rewards"]) == 10


def test_the_feature_that_ran_away_before_a_fall_is_named_and_no_other(cliff):
    recording = Recording.read(cliff.path / "<i>")
    ranges = Ranges(recording)
    [stray] = ranges.strays(recording.episodes[1])
    assert (stray.name, stray.left, stray.furthest) == ("<b>tilt</b>", 14, 5)
    assert ranges.strays(recording.episodes[0]) == []


def test_the_report_shows_the_worst_episodes_with_their_films_and_names_as_text(cliff, tmp_path):
    page = write_report(cliff, tmp_path / "page.html", film=False).read_text()
    assert [f"Seed {seed}: return 30.0, fell after 3.0 s" in page for seed in (0, 1, 3, 5, 7)] == [
        False,
        True,
        True,
        True,
        False,
    ]
    assert page.count("<video") == 3
    assert html.escape("<b>tilt</b>") in page
    assert "<b>" not in page
    assert "<i>" not in page
    with np.load(cliff.path / "<i>/episode-1.stills.npz") as stills:
        assert stills["pictures"][:, 0, 0, 0].tolist() == (6 * stills["frames"]).tolist()


def test_an_env_that_does_not_repeat_itself_gets_no_film_of_another_episode(cliff, tmp_path):
    competitor.evaluate(cliff, episodes=1, env_args={"drifts": True}, record=tmp_path / "r")
    assert not list(tmp_path.glob("r/*.mp4"))
    assert "gave another episode" in write_report(tmp_path / "r", tmp_path / "r.html").read_text()


def test_a_recording_overwrites_nothing_and_a_pickle_in_one_is_never_opened(cliff, tmp_path):
    assert "not an empty folder" in fails(
        "competitor", "evaluate", cliff.path, "--record", cliff.path
    )
    copy = shutil.copytree(cliff.path / "<i>", tmp_path / "copy")
    np.savez(copy / "episode-1.npz", rewards=np.array([print]))
    with pytest.raises(competitor.CompetitorError, match=r"episode-1\.npz is damaged"):
        write_report(copy, tmp_path / "page.html")
