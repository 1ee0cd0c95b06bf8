from dataclasses import replace

import numpy as np
import pytest

from competitor.policy.ace import Ensemble, Member
from competitor.policy.noise import Noise
from competitor.policy.normaliser import Normaliser
from competitor.policy.window import Window


def member(proposes, likes, mean=0.0, loudness=1):
    """Its actor gives tanh(seen + atanh(proposes)); its critic, -|action - likes|."""
    f = np.float32
    actor = {"weight0": f([[[1]]]), "bias0": f([[[np.arctanh(proposes)]]])}
    critic = {
        "weight0": f([[[0, 0], [1, -1]]]),
        "bias0": f([[[-likes, likes]]]),
        "weight1": f([[[-loudness], [-loudness]]]),
        "bias1": f([[[0]]]),
    }
    return Member(Normaliser(f([mean]), f([1])), actor, critic)


ZERO = np.zeros((1, 1), np.float32)


def test_the_proposal_with_the_best_mean_score_acts():
    # Summed distances to (0.9, 0.2, -0.9): 2.5 from -0.5, 1.9 from 0.1, and 2.4 from 0.8.
    ensemble = Ensemble([member(-0.5, 0.9), member(0.1, -0.9), member(0.8, 0.2)])
    assert ensemble(ZERO) == pytest.approx([0.1])
    assert (ensemble.actors, ensemble.critics) == (3, 3)


@pytest.mark.parametrize(("vote", "action"), [("mean", 0.8), ("normalised", -0.5)])
def test_a_loud_critic_outvotes_the_rest_unless_scores_are_normalised(vote, action):
    members = [member(0.8, 1, loudness=100), member(-0.5, -1), member(0.1, -1)]
    assert Ensemble(members, vote)(ZERO) == pytest.approx([action])


@pytest.mark.parametrize(("likes", "action"), [(0.1, 0.2), (0.55, 0.5), (0.9, 0.8)])
def test_blends_of_the_proposals_are_candidates_too(likes, action):
    ensemble = Ensemble([member(0.8, likes), member(-0.4, likes)], "blend")
    assert Ensemble.from_data(*ensemble.to_data())(ZERO) == pytest.approx([action])


def test_a_member_without_a_critic_proposes_but_does_not_vote():
    ensemble = Ensemble([replace(member(0.7, -1), critic={}), member(-0.5, 1)])
    assert ensemble(ZERO) == pytest.approx([0.7])
    assert (ensemble.actors, ensemble.critics) == (2, 1)


def test_members_may_have_networks_of_different_sizes():
    f = np.float32
    deep = {"weight0": f([[[1]]]), "bias0": f([[[0]]]), "weight1": f([[[1]]]), "bias1": f([[[0]]])}
    for mean in (-0.3, -0.6):
        odd = replace(member(0, 0.5, mean), actor=deep)
        ensemble = Ensemble([member(-0.5, 0.5), odd, member(0.9, 0.5, mean=3)])
        assert ensemble(ZERO) == pytest.approx([np.tanh(-mean)])


def test_each_member_sees_through_its_own_statistics():
    early, late = member(0, 1, mean=-0.5), member(0, 1, mean=2)
    assert Ensemble([early])(ZERO) == pytest.approx([np.tanh(0.5)])
    assert Ensemble([late, early])(ZERO) == pytest.approx([np.tanh(0.5)])


def test_a_window_is_padded_with_its_episodes_first_frame():
    window = Window(3)
    seen = [window.push(np.float32([n])) for n in (1, 2, 3, 4)]
    window.reset()
    seen.append(window.push(np.float32([9])))
    assert [s.ravel().tolist() for s in seen] == [
        [1, 1, 1],
        [1, 1, 2],
        [1, 2, 3],
        [2, 3, 4],
        [9, 9, 9],
    ]


def test_noise_has_its_level_and_correlation_and_stays_in_range():
    noise = Noise(0.2, 0.6, np.random.default_rng(0))
    draws = np.ravel([noise(np.zeros(1, np.float32)) for _ in range(10_000)])
    assert draws.std() == pytest.approx(0.2, rel=0.05)
    assert np.corrcoef(draws[1:], draws[:-1])[0, 1] == pytest.approx(0.6, abs=0.05)
    loud = Noise(5, 0, np.random.default_rng(0))(np.zeros(100, np.float32))
    assert (loud.min(), loud.max()) == (-1, 1)
