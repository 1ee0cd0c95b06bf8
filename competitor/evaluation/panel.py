"""A game's validation: a policy plays each of a panel in both seats, and is rated by that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from competitor.evaluation.contenders import Results, seeds_for
from competitor.evaluation.trial import Rating, Trial, validation_seeds
from competitor.figures import RATING
from competitor.policy.ace import Ensemble
from competitor.rollout.opponents import Cast, Opponent

ELO = 400 / math.log(10)  # points for each unit of log odds


@dataclass
class Rival:
    who: Opponent
    places: list[int]  # that we can take against it
    rating: float = 0.0  # which never changes, so that later ratings compare with earlier ones
    points: float = 0.5  # our share of them in recent training games against it
    step: int = 0  # of a snapshot


def performance(games: Sequence[tuple[float, float, float]]) -> Rating:
    """The likeliest Elo rating, from each opponent's rating, its games, and our points in them.

    One further draw against the strongest keeps a clean sweep finite.
    """
    games = [*games, (max(rating for rating, _, _ in games), 1, 0.5)]

    def chances(ours: float) -> list[tuple[float, float]]:
        return [(n, (1 + math.tanh((ours - theirs) / ELO / 2)) / 2) for theirs, n, _ in games]

    won = sum(points for _, _, points in games)
    low, high = min(games)[0] - 3000, max(games)[0] + 3000
    while high - low > 1e-6:
        middle = (low + high) / 2
        expected = sum(n * chance for n, chance in chances(middle))
        low, high = (middle, high) if expected < won else (low, middle)
    information = sum(n * chance * (1 - chance) for n, chance in chances(low))
    return Rating(round(low, 1) + 0.0, ELO / math.sqrt(information + 1e-9))


class Contest(Trial):
    def __init__(self, policy: Ensemble, panel: list[Rival], episodes: int, **options: Any) -> None:
        """`episodes` against each, rounded up so that both seats get as many."""
        count, first = episodes + episodes % 2, validation_seeds(1)[0]
        self._rivals = {
            seed: rival
            for place, rival in enumerate(panel)
            for seed in seeds_for(rival.places, first + 2 * count * place, count)
        }
        casts = {seed: Cast(rival.who) for seed, rival in self._rivals.items()}
        super().__init__(policy, list(casts), casts=casts, **options)
        self._panel = panel

    @property
    def results(self) -> dict[str, Results]:
        ends = self.episodes
        return {
            rival.who.name: Results.of(ends[s].outcome for s in ends if self._rivals[s] is rival)
            for rival in self._panel
        }

    @property
    def elo(self) -> Rating | None:
        if not self.episodes or len(self.episodes) < len(self.faults):
            return None
        results = self.results
        each = ((rival.rating, results[rival.who.name]) for rival in self._panel)
        return performance([(rating, sum(own), own.points) for rating, own in each])

    @property
    def score(self) -> float | None:
        return (
            super().score if self._score_by != RATING else elo.mean if (elo := self.elo) else None
        )

    @property
    def rating(self) -> Rating:
        return (self._score_by == RATING and self.elo) or super().rating
