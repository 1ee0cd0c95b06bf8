"""Actions of several parts, from training to the grader."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from quirks import Match
from support import QUIRKS

import competitor
import submissions
from envfarm.envs.actions import ActionParts
from envfarm.envs.spaces import action_form

MATCH = f"{QUIRKS}:Match"
SPACES = st.recursive(
    st.sampled_from(
        [
            spaces.Box(-2, 3, (2, 1)),
            spaces.Discrete(3, start=-1),
            spaces.MultiDiscrete([[2], [3]]),
            spaces.MultiBinary([1, 2]),
        ]
    ),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zya"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@given(SPACES, st.integers(0, 99))
def test_any_output_becomes_an_action_within_its_space(space, seed):
    parts = ActionParts(action_form(space), joint=False)
    assert space.contains(parts(np.random.default_rng(seed).uniform(-1, 1, parts.size)))


@pytest.mark.parametrize(
    ("kind", "algo"),
    [("multi-discrete", "dqn"), ("multi-binary", "dqn"), ("dict", "ddpg"), ("tuple", "ddpg")],
)
def test_they_are_learnt_and_score_alike_in_play_and_in_either_export(
    train, toy_farm, tmp_path, kind, algo
):
    task = {"env_args": {"kind": kind}}
    run = train(MATCH, steps=1000, warmup=400, discount=0, reproducible=True, **task)
    assert run.config.run.algo == algo
    played = run.agent().play(Match(kind), seed=500_000).reward
    assert played > -2  # at random, below -7
    submissions.export(run, tmp_path / "out", farm=toy_farm)
    for form in ("python", "onnx"):
        options = {"format": form, "episodes": 1, "farm": toy_farm, **task}
        report = submissions.rehearse(tmp_path / "out", MATCH, **options)
        assert report["mean"] == pytest.approx(played, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [("text", {}, "say.*Text"), ("dict", {"algo": "dqn"}, "needs discrete actions.*--algo ddpg")],
)
def test_a_mix_that_cannot_be_learnt_is_refused_by_name(train, kind, settings, message):
    with pytest.raises(competitor.CompetitorError, match=message):
        train(MATCH, env_args={"kind": kind}, **settings)
