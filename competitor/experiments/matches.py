"""`match` and `tournament`: who beats whom in a game of two players."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from competitor.config.request import with_wrappers
from competitor.errors import AgentError, CompetitorError, SettingsError
from competitor.evaluation import contenders
from competitor.evaluation.arena import MAX_EPISODES, Arena
from competitor.evaluation.contenders import Results, Who, contender, seeds_for, source_of
from competitor.evaluation.panel import ELO
from competitor.evaluation.trial import Trial
from competitor.policy.pipeline import Pipeline
from competitor.policy.task import Task
from competitor.rollout.bout import Bout, cut_at
from competitor.rollout.messages import Setup
from competitor.rollout.opponents import Cast, Opponent
from competitor.runs.agent import Agent
from competitor.runs.choice import choose, is_harmless
from competitor.settings import number
from competitor.tasks.presets import patience
from competitor.workers.crew import Crew
from competitor.workers.leases import Leases
from envfarm import limits
from envfarm.envs import handed, spaces
from envfarm.envs.actions import ActionParts
from envfarm.envs.ids import PLAYER
from envfarm.envs.layout import distinct
from envfarm.envs.simulator import frame_rate

MOST_PLAYERS = 32
FILMED = 2  # episodes, which is one in each seat
PRIOR = 0.5  # points that each is lent against each other, so that a clean sweep has a rating


class _Hall:
    """The game of the first agent among `whos`, unless `env` names it."""

    def __init__(
        self, whos: Sequence[Who], env: Any, env_args: Mapping[str, Any] | None, wrappers: Any
    ) -> None:
        self.players = [contender(who) for who in whos]
        if source := next(filter(None, map(source_of, whos)), None):
            choice = choose(source, None, env, env_args, wrappers, whole=True)
            task, self._home, self._patience = choice.task, choice.home, choice.step_timeout
        elif env is None and (own := [w.task for w in whos if isinstance(w, Agent)]):
            if not all(map(is_harmless, (own[0].id, *own[0].wrappers))):
                raise SettingsError(f"An agent alone causes no import. Give env={own[0].id!r}.")
            task = replace(own[0], args=own[0].args | with_wrappers(env_args, wrappers))
            self._home, self._patience = None, patience(task.id)
        elif env is None:
            raise SettingsError("None of these knows its game. Name it, with --env GAME.")
        else:
            task = Task(handed.id_of(env), with_wrappers(env_args, wrappers))
            self._home, self._patience = None, patience(task.id)
        self.task = replace(task, args={k: v for k, v in task.args.items() if k != PLAYER})

    @contextmanager
    def open(
        self,
        episodes: int,
        farm: Any = None,
        key_file: Any = None,
        workers: int | None = None,
        allow_mismatch: bool = False,
    ) -> Iterator[None]:
        workers = workers or (None if farm else min(limits.cores(), episodes))
        where = farm, key_file, workers, self._home, self._patience, allow_mismatch
        with Leases(self.task, *where) as leases:
            env, *_ = envs = leases.take(episodes)
            if not env.game:
                raise SettingsError(
                    f"{self.task.id} is no game of two players. Use `competitor evaluate`."
                )
            self._places = {one: one.places(env.game) for one in self.players}
            layout = spaces.layout_of(env.observation_space, env.example_observation)
            self._idle = Pipeline(
                1, layout, 1, ActionParts(spaces.action_form(env.action_space), False)
            )
            self._limit = cut_at(self.task.frame_limit, env.time_limit)
            with Crew(envs, len(envs), leases, Setup(self._idle, self._limit)) as crew:
                self._arena = Arena(crew, self._idle, env)
                yield

    def seeds(self, first: Opponent, second: Opponent, seed: int, episodes: int) -> range:
        """Empty if both can play only the same side."""
        places = [place for place in self._places[first] if 1 - place in self._places[second]]
        return seeds_for(places, 2 * seed, episodes) if places else range(0)

    def play(self, first: Opponent, second: Opponent, seeds: range) -> Trial:
        trial = self._arena.play(None, seeds, casts=dict.fromkeys(seeds, Cast(second, first)))
        if trial.faults and not trial.episodes:
            raise CompetitorError(f"Every episode ended in a fault. The last: {trial.faults[-1]}")
        return trial

    def film(self, cast: Cast, seeds: range, video: Any) -> None:
        task = replace(self.task, args=self.task.args | {"render_mode": "rgb_array"})
        with Leases(task, None, None, 1, self._home, self._patience) as leases, video:
            [env] = leases.take()
            contenders.seat(env, cast, self._limit)
            unread = self._idle.scale(np.zeros(self._idle.scale.size))
            for bout in (Bout(env, seed, self._limit) for seed in seeds):
                while not bout.end:
                    bout.step(unread)
                    video.frame(env.render, frame_rate(env))


def match(
    first: Who,
    second: Who,
    *,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    episodes: int = 20,
    seed: int = 0,
    video: str | os.PathLike[str] | None = None,
    **simulators: Any,
) -> dict[str, Any]:
    """The `wins`, `losses` and `draws` of the first. Each seed from `seed` is played in both seats.

    `simulators` are `farm`, `key_file`, `workers` and `allow_mismatch`, as for `evaluate`.
    """
    episodes, seed = _checked(episodes, seed)
    hall, film = _Hall([first, second], env, env_args, wrappers), None
    if video is not None:
        from competitor.video import Video  # ffmpeg

        film = Video(Path(video))
    ours, theirs = hall.players
    with hall.open(episodes, **simulators):
        if not (seeds := hall.seeds(ours, theirs, seed, episodes)):
            raise AgentError(f"{first} and {second} can play only the same side. Name another.")
        if film:  # first, as it is the likelier to fail
            hall.film(Cast(theirs, ours), seeds[:FILMED], film)
        trial = hall.play(ours, theirs, seeds)
    return {
        "env": hall.task.id,
        "players": [ours.name, theirs.name],
        **contenders.results(trial.games),
        "mean": float(np.mean(trial.returns)),
        "std": float(np.std(trial.returns)),
        "faults": len(trial.faults),
    }


def tournament(
    whos: Sequence[Who],
    *,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    episodes: int = 20,
    seed: int = 0,
    **simulators: Any,
) -> dict[str, Any]:
    """A match of `episodes` between each two. `players` come best first, with Elo ratings."""
    import choix  # which is slow to import

    episodes, seed = _checked(episodes, seed)
    if isinstance(whos, str | os.PathLike) or not 2 <= len(whos) <= MOST_PLAYERS:
        raise SettingsError(f"A tournament takes 2 to {MOST_PLAYERS} players.")
    hall = _Hall(whos, env, env_args, wrappers)
    names = distinct([one.name for one in hall.players])
    table = np.zeros((len(whos), len(whos), 3), int)  # each one's results against each
    faults = 0
    with hall.open(episodes, **simulators):
        for (i, first), (j, second) in itertools.combinations(enumerate(hall.players), 2):
            trial = hall.play(first, second, hall.seeds(first, second, seed, episodes))
            table[i, j] = Results.of(outcome for _, outcome in trial.games)
            table[j, i], faults = table[i, j, [1, 0, 2]], faults + len(trial.faults)
    points = table @ [1, 0, 0.5] + PRIOR * (1 - np.eye(len(whos)))
    ratings = ELO * choix.ilsr_pairwise_dense(points, max_iter=10_000)
    order = np.argsort(-ratings, kind="stable").tolist()
    players = [
        {
            "name": names[i],
            "rating": round(float(ratings[i]), 1) + 0.0,
            **Results(*table[i].sum(0).tolist())._asdict(),
            "against": {
                names[j]: Results(*table[i, j].tolist())._asdict() for j in order if j != i
            },
        }
        for i in order
    ]
    return {"env": hall.task.id, "players": players, "faults": faults}


def _checked(episodes: Any, seed: Any) -> tuple[int, int]:
    return number("--episodes", episodes, int, 1, MAX_EPISODES), number(
        "--seed", seed, int, 0, 2**61
    )
