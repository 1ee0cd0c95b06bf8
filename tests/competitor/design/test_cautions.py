"""What a run says of its env and its settings before it starts."""

import numpy as np
import pytest
from support import ECHO, QUIRKS, TINY

import competitor
from competitor.errors import SettingsError


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"env_args": {"shows": {"clock": 1e9 + 0.5, "x": 1}}}, "under 64 in clock."),
        ({"env_args": {"shows": {"x": 1, "task": "lift"}}}, "does not see task"),
        ({"mirror_pairs": "a=b"}, "--mirror-pairs has no effect without --mirror"),
        ({"vote": "mean", "ace": 0}, "--vote has no effect with one actor"),
    ],
)
def test_what_would_be_lost_or_ignored_is_said_even_by_a_quiet_run(train, capsys, settings, note):
    train(ECHO, steps=4, quiet=True, **settings)
    assert note in capsys.readouterr().err


def test_a_plain_run_has_nothing_to_say(train, capsys):
    train(ECHO, steps=4, quiet=True)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("factory", "note"),
    [("normalised", "--normaliser-steps"), ("unbounded", "assumes -1 to 1. Give them with")],
)
def test_running_statistics_and_missing_bounds_are_pointed_out(tmp_path, capsys, factory, note):
    competitor.train(f"{QUIRKS}:{factory}", tmp_path / "run", steps=4, **TINY)
    assert note in capsys.readouterr().out


@pytest.mark.parametrize(
    "given",
    [
        {"env": ECHO, "wrappers": "gymnasium.wrappers:ClipAction"},
        {"env": f"{QUIRKS}:unbounded", "action_range": "-4,4"},
    ],
    ids=["the inner bounds", "a setting"],
)
def test_an_unbounded_space_is_used_as_far_as_it_is_known_to_reach(tmp_path, given):
    settings = TINY | {"steps": 800, "discount": 0, "reproducible": True}
    run = competitor.train(out=tmp_path / "run", **given, **settings)
    assert run.agent().act([0]) == pytest.approx([3], abs=0.4)


def test_pictures_give_the_same_frames_whether_channels_come_first_or_last(train):
    planes = np.random.default_rng(0).integers(0, 256, (4, 20, 20), np.uint8)
    frames = []
    for name, picture in (("first", planes), ("last", planes.transpose(1, 2, 0))):
        agent = train(ECHO, name, env_args={"shows": picture}, steps=4).agent()
        assert agent.policy.members[0].encoder
        frames.append(agent.pipeline.sight().push(agent.pipeline.layout.flatten(picture)))
    assert np.array_equal(*frames)
    assert np.array_equal(frames[0].ravel(), planes.ravel())


@pytest.mark.parametrize(("theirs", "ours"), [("gamma", "discount"), ("learning_rate", "actor-lr")])
def test_another_librarys_name_for_a_setting_gets_ours(train, theirs, ours):
    with pytest.raises(SettingsError, match=f"Here that is --{ours}"):
        train(**{theirs: 0.9})
