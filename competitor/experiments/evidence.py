"""What a few seeds' scores show, after Agarwal and others (arXiv 2108.13264)."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

LEVEL = 0.05  # how often a winner may be named among groups that are the same
FEWEST_SEEDS = 3
MOST_MORE = 1000
_RESAMPLES = 2000

Scores = Sequence[float]


class Verdict(NamedTuple):
    winner: str | None
    text: str
    more_seeds: int | None = None  # for each of the two that cannot be told apart


def iqm(scores: Scores) -> float:
    """The mean of the middle half."""
    return float(stats.trim_mean(scores, 0.25))


def interval(scores: Scores) -> list[float]:
    """Of the IQM: 95%, by the percentile bootstrap."""
    draws = np.random.default_rng(0).choice(sorted(scores), (_RESAMPLES, len(scores)))
    return np.percentile(stats.trim_mean(draws, 0.25, axis=1), [2.5, 97.5]).tolist()


def beats(first: Scores, second: Scores) -> float:
    """The probability that a run of the first scores above one of the second. A tie is half."""
    return float(np.sign(np.subtract.outer(first, second)).mean() + 1) / 2


def is_better(first: Scores, second: Scores, level: float = LEVEL) -> bool:
    """By ranks (Mann and Whitney), or by Welch's test where too few for ranks to reach `level`."""
    if min(len(first), len(second)) < FEWEST_SEEDS or beats(first, second) <= 0.5:
        return False
    if 2 / math.comb(len(first) + len(second), len(first)) <= level:
        return bool(stats.mannwhitneyu(first, second).pvalue <= level)
    with warnings.catch_warnings(action="ignore"):  # of scores that do not vary
        chance = stats.ttest_ind(first, second, equal_var=False).pvalue
    return bool(chance <= level and min(first) > max(second))


def more_seeds(first: Scores, second: Scores) -> int:
    """For each, to show the present gap four times in five (Lehr's rule)."""
    fewest = min(len(first), len(second))
    needed = FEWEST_SEEDS + 1.0
    if fewest > 1:
        variance = float(np.var(first, ddof=1) + np.var(second, ddof=1)) / 2
        gap = float(np.mean(first) - np.mean(second)) ** 2
        needed = max(16 * variance / gap if gap else math.inf, needed)
    return max(math.ceil(min(needed - fewest, MOST_MORE)), 1)


def judge(groups: Mapping[str, Scores], level: float = LEVEL) -> Verdict:
    """A winner must be better than each of the others, so more groups bring no more false ones."""
    best, *others = sorted(groups, key=lambda name: iqm(groups[name]), reverse=True)
    if not (rivals := [n for n in others if not is_better(groups[best], groups[n], level)]):
        odds = min(beats(groups[best], groups[name]) for name in others)
        rest = others[0] if len(others) == 1 else "each of the others"
        text = f"{best} is better than {rest}: its runs win {odds:.0%} of the pairings"
        return Verdict(best, text + (" or more." if others[1:] and odds < 1 else "."))
    more = more_seeds(groups[best], groups[rivals[0]])
    said = f"cannot tell; about {more} more seed{'s' * (more > 1)} each of {best} and {rivals[0]}"
    end = ", or more: they score all but the same." if more == MOST_MORE else " would show."
    return Verdict(None, f"We {said}{end}", more)
