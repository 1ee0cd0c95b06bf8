"""A run's opponents: those that it trains against, and the panel that it is judged by."""

from dataclasses import replace
from typing import Any

import numpy as np

from competitor import storage
from competitor.errors import RunError, SettingsError
from competitor.evaluation.contenders import contender, seats_against
from competitor.evaluation.panel import Contest, Rival
from competitor.figures import RATING
from competitor.policy.ace import Ensemble, under
from competitor.policy.spec import Weights
from competitor.rollout.opponents import SELF, Opponent
from competitor.runs.run import Run
from envfarm.client.lease import LeasedEnv
from envfarm.envs.scripted import RANDOM

MOST_BYTES = 96 << 20  # of those named, since a worker hands them all on in one message
MOST_PAST = 12  # snapshots in the pool
PANEL_PAST = 5  # of them in the panel, beside the best
NAMED_SHARE, SELF_SHARE = 1 / 3, 1 / 2  # of all games, and of the rest
MEMORY = 0.1  # the weight of the newest game in a share of points
LEAST_WEIGHT = 0.02  # of an opponent that we always beat


class League:
    """Opponents are drawn by the square of the share of points that they take from us, as in
    AlphaStar's prioritised fictitious self-play. The run keeps a copy of each that was named.
    """

    def __init__(self, run: Run, env: LeasedEnv) -> None:
        self._run, s = run, run.config.run
        names = [name for name in s.opponent if name.lower() != SELF.name]
        self._self_play = s.self_play
        if self._self_play and env.game["place"] is not None and not env.game["symmetric"]:
            raise SettingsError(
                "With --player, nobody learns the other role. Name an --opponent, or leave it out."
            )
        judges = list(s.panel) or list(dict.fromkeys([RANDOM] * self._self_play + names))
        self._known = {
            name: Rival(who := self._copy(place, name), seats_against(who, env))
            for place, name in enumerate(dict.fromkeys([*names, *judges]))
        }
        arrays = (array for one in self._known.values() for array in one.who.arrays.values())
        if sum(array.nbytes for array in arrays) > MOST_BYTES:
            raise SettingsError(
                f"The opponents have over {MOST_BYTES >> 20} MB in all. Name fewer."
            )
        self._named = [self._known[name] for name in dict.fromkeys(names)]
        self._judges = list({(one := self._known[n]).who.name: one for n in judges}.values())
        self._past: list[Rival] = []

    def _copy(self, place: int, name: str) -> Opponent:
        if not (file := self._run.path / "opponents" / f"{place}.safetensors").exists():
            return contender(name, self._run.home)
        with storage.reading(file, RunError, f"Delete it, and {name} is read again."):
            content, arrays = storage.read_arrays(file, "opponent")
            return Opponent(**content, arrays=arrays)

    def draw(self, rng: np.random.Generator) -> tuple[Opponent, list[int]]:
        """And the seats that we can take against it."""
        named = self._named and (not self._self_play or rng.random() < NAMED_SHARE)
        if not (named or (self._past and rng.random() > SELF_SHARE)):
            return SELF, [0, 1]
        rivals = self._named if named else self._past
        weights = np.array([(1 - rival.points) ** 2 + LEAST_WEIGHT for rival in rivals])
        rival = rivals[rng.choice(len(rivals), p=weights / weights.sum())]
        return rival.who, rival.places

    def record(self, who: Opponent | None, outcome: int) -> None:
        for rival in (*self._named, *self._past):
            if rival.who is who:
                rival.points += MEMORY * ((outcome + 1) / 2 - rival.points)

    def contest(self, policy: Ensemble, **options: Any) -> Contest:
        """A panel that is soon beaten every time tells nothing, so self-play adds its own past."""
        past, s = [], self._run.current.run
        if self._past and not s.panel and s.score_by == RATING:  # which alone allows for them
            spread = np.linspace(0, len(self._past) - 1, PANEL_PAST).round().astype(int)
            past = [self._past[i] for i in sorted({*spread.tolist(), self._best()})]
        return Contest(policy, [*self._judges, *past], s.validate_episodes, **options)

    def _best(self) -> int:
        return max(range(len(self._past)), key=lambda i: (self._past[i].rating, i))

    def admit(self, step: int, snapshot: Ensemble, rating: float | None) -> None:
        """When the pool is full, the one that lies closest between its neighbours leaves."""
        if not self._self_play:
            return
        actor = Ensemble([replace(snapshot.members[0], critic=Weights())])
        who = Opponent.agent(f"step {step}", self._run.pipeline, actor)
        past = self._past = [rival for rival in self._past if rival.step != step]
        if rating is None:
            rating = past[-1].rating if past else 0.0
        past.append(Rival(who, [0, 1], rating, step=step))
        if len(past) > MOST_PAST:
            inner = (i for i in range(1, len(past) - 1) if i != self._best())
            del past[min(inner, key=lambda i: past[i + 1].step - past[i - 1].step)]

    def state(self) -> tuple[dict[str, Any], storage.Arrays]:
        for place, rival in enumerate(self._known.values()):
            if not (file := self._run.folder / "opponents" / f"{place}.safetensors").exists():
                storage.write_arrays(file, "opponent", _plain(rival.who), rival.who.arrays)
        past = [vars(rival) | {"who": _plain(rival.who)} for rival in self._past]
        arrays = {f"past{r.step}.{n}": a for r in self._past for n, a in r.who.arrays.items()}
        return {"past": past, "points": [rival.points for rival in self._named]}, arrays

    def restore(self, state: dict[str, Any], arrays: storage.Arrays) -> None:
        for rival, points in zip(self._named, state["points"], strict=True):
            rival.points = points
        self._past = [
            Rival(
                **one | {"who": Opponent(**one["who"], arrays=under(f"past{one['step']}", arrays))}
            )
            for one in state["past"]
        ]


def _plain(who: Opponent) -> dict[str, Any]:
    return {"name": who.name, "kind": who.kind, "content": who.content}
