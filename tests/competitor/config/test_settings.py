import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import HOPPER, TARGET, TINY

import competitor
from competitor.config.config import Config
from competitor.errors import SettingsError
from competitor.memory.scales import Scales
from competitor.memory.settings import MemorySettings
from competitor.settings import read_config
from competitor.training.pace import Pace


def test_flags_beat_the_config_file_which_beats_the_preset(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text("\ufeffSteps = 5e1\r\n\r\nwindow-length = 2\r\nseed = 7\r\n", newline="")
    run = competitor.train(HOPPER, tmp_path / "a", config=file, seed="1_000", **TINY)
    s = run.config.run
    assert (s.steps, s.window_length, s.seed, s.action_repeat) == (50, 2, 1000, 2)
    file.write_text("steps = 5\naction_repeat = 3")
    assert competitor.train(HOPPER, tmp_path / "b", config=file, **TINY).pipeline.skip == 3


def test_a_config_file_sets_whatever_a_flag_can_and_serves_again_on_resume(tmp_path):
    file = tmp_path / "run.toml"
    file.write_text(
        f'env = "{TARGET}"\nout = "{tmp_path}/run"\nsteps = 1e1\nfarm = "embedded"\n'
        "[env-arg]\nlow = [-3]\nhigh = [3]\n"
    )
    run = competitor.train(config=file, env_args={"high": [4]}, **TINY)
    assert run.task.args == {"low": [-3], "high": [4]}
    resumed = competitor.train(resume=run, config=file, env_args={"high": [4]}, steps=20)
    assert resumed.status()["steps"] == 20
    for text, message in (('keyfile = "k"', "Did you mean 'key_file'"), ("out = 5", "in quotes")):
        file.write_text(text)
        with pytest.raises(SettingsError, match=message):
            competitor.train(config=file)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("8h", 28_800), ("1d12h", 129_600), ("1.5 Hours", 5400), ("8:30:00", 30_600), (90, 90)],
)
def test_a_time_limit_reads_as_people_write_it(text, seconds):
    assert Config.of({"time_limit": text}).run.time_limit == seconds


def test_stateless_overrides_a_presets_frame_skip():
    assert Config.of({"stateless": True}, {"action_repeat": 2}).run.action_repeat == 1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"step": 5}, "Did you mean 'steps'"),
        ({"time_limit": "8 fortnights"}, "--time-limit must be a time such as 8h"),
        ({"stateless": True, "window_length": 2}, "--stateless rules out"),
        ({"steps": 0}, "--steps must be at least 1"),
        ({"steps": "1.5"}, "--steps must be a whole number"),
        ({"steps": True}, "--steps must be a whole number"),
        ({"discount": "nan"}, "--discount must be a number"),
        ({"discount": 1.1}, "--discount must be at most 1"),
        ({"reproducible": "no"}, "true or false"),
        ({"algo": "ppo"}, "--algo must be ddpg"),
        ({"critics": 1, "quantiles": 1, "dropped_quantiles": 1}, "leaves none"),
    ],
)
def test_an_impossible_setting_is_named(values, message):
    with pytest.raises(SettingsError, match=message):
        Config.of(values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"steps: 5", "not valid TOML.*line 1"),
        ("steps = 5 # é".encode("latin-1"), "not UTF-8"),
        (b"n-step = 1\nn_step = 2", "twice"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"#" * 2_000_000, "over 1 MB"),
    ],
    ids=range(5),
)
def test_a_bad_config_file_is_explained(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(SettingsError, match=message):
        read_config(tmp_path / "bad.toml")


@given(st.integers(0, 99), st.floats(0.001, 50), st.floats(1, 9), st.integers(0, 10**6))
def test_simulators_and_learner_never_wait_for_each_other_at_once(warmup, ratio, ahead, updates):
    pace = Pace(warmup, ratio, ahead)
    assert pace.most_updates(pace.most_steps(updates) + 1) > updates


def test_statistics_match_numpys_and_freeze_at_their_limit():
    rng = np.random.default_rng(0)
    frames = np.c_[rng.normal(1e3, 5, 300), np.full(300, 7.1)].astype(np.float32)
    rewards = rng.normal(3, 4, 300).astype(np.float32)
    scales = Scales(MemorySettings(normaliser_steps=200), 2, discount=0.9, warmup=0)
    for rows in np.split(np.arange(300), [1, 60, 200]):
        scales.add(frames[rows], rewards[rows])
    assert scales.normaliser.mean == pytest.approx(frames[:200].mean(0), rel=1e-5)
    assert scales.normaliser.scale == pytest.approx([1 / frames[:200, 0].std(), 1], rel=1e-4)
    assert scales.reward_unit == pytest.approx(np.sqrt(np.mean(rewards**2)), rel=1e-5)
    assert scales.value_offset == pytest.approx(10 * rewards.mean(), rel=1e-5)
