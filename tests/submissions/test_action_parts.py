"""Actions of several parts, from training to the grader."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from quirks import Match, paying_more
from support import QUIRKS, TINY

import competitor
import submissions
from envfarm.envs.actions import ActionParts
from envfarm.envs.spaces import action_form, unbounded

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


def test_they_are_submitted_to_our_grader_with_a_word_on_wrappers(grading, tmp_path):
    task, said = {"env_args": {"kind": "dict"}}, []
    run = competitor.train(MATCH, tmp_path / "run", wrappers=paying_more, steps=20, **task, **TINY)
    with grading(tmp_path / "scores", task=MATCH, farm=None, env_arg="kind=dict") as grader:
        returns = submissions.submit(run, grader.url, say=said.append)["returns"]
    assert returns[0] == pytest.approx(run.agent().play(Match("dict"), seed=4).reward)
    assert "trained behind" in " ".join(said)


def test_a_bound_that_stands_for_infinity_is_not_used_as_one():
    most = np.finfo(np.float32).max
    space = spaces.Dict(push=spaces.Box(-most, most), grip=spaces.Box(0, 5))
    assert ActionParts(action_form(space), joint=False)([1, -1]) == {"grip": 5, "push": -1}
    assert list(unbounded(space)) == ["action.push"]
