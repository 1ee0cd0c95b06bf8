import re

import numpy as np
import pytest

from competitor.experiments import evidence

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(size=n),
    "some stuck": lambda rng, n: rng.normal(size=n) + 20 * (rng.random(n) < 0.6),
    "solved or not": lambda rng, n: (rng.random(n) < 0.5) * 1.0,
}


def test_the_figures_are_those_worked_out_by_hand():
    assert evidence.iqm([-100, 1, 2, 3, 4, 5, 6, 1000]) == 3.5
    assert evidence.beats([1, 2, 3], [2, 2]) == 0.5
    assert evidence.beats([5, 1], [0, 2, 3]) == pytest.approx(4 / 6)
    assert evidence.interval([7]) == [7, 7]
    # A gap of half the deviation takes 64 seeds.
    assert evidence.more_seeds([0, 2, 4], [1, 3, 5]) == 64 - 3


def test_the_interval_usually_holds_the_true_value_and_narrows_with_seeds():
    rng = np.random.default_rng(0)
    few, many = (
        np.array([evidence.interval(rng.normal(size=n)) for _ in range(40)]) for n in (10, 40)
    )
    assert np.mean((few[:, 0] < 0) & (few[:, 1] > 0)) >= 0.8
    assert 1.6 < np.diff(few).mean() / np.diff(many).mean() < 2.4


@pytest.mark.parametrize(
    "sizes", [(2, 2), (3, 3), (5, 5), (3, 12), (20, 20), (5, 5, 5, 5)], ids=str
)
def test_groups_that_are_the_same_have_a_winner_in_no_more_than_one_case_of_twenty(sizes):
    rng, cases = np.random.default_rng(1), 150
    winners = [
        evidence.judge({str(i): draw(rng, n).tolist() for i, n in enumerate(sizes)}).winner
        for draw in SHAPES.values()
        for _ in range(cases)
    ]
    assert sum(map(bool, winners)) / len(winners) <= 0.06


def test_the_seeds_that_a_verdict_asks_for_usually_show_a_real_gap():
    first, second = [0.0, 1.0, 2.0], [1.0, 2.0, 3.0]
    verdict = evidence.judge({"a": first, "b": second})
    assert re.search(r"cannot tell; about 13 more seeds each of b and a", verdict.text)
    rng, seeds = np.random.default_rng(2), 3 + verdict.more_seeds
    later = [{"a": rng.normal(0, 1, seeds), "b": rng.normal(1, 1, seeds)} for _ in range(100)]
    winners = [evidence.judge(groups).winner for groups in later]
    assert 65 <= winners.count("b") <= 90
    assert "a" not in winners


def test_three_seeds_that_lie_far_apart_are_enough_and_two_never_are():
    assert evidence.judge({"a": [1, 2, 3], "b": [21, 22, 23]}).winner == "b"
    assert evidence.judge({"a": [0, 0, 0], "b": [1, 1, 1]}).winner == "b"
    assert evidence.judge({"a": [1, 2], "b": [21, 22]}).winner is None
