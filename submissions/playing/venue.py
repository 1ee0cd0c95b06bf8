"""Episodes on one leased simulator, a frame at a time, as a grader runs them."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Protocol, Self

from competitor.errors import CompetitorError
from competitor.evaluation.contenders import seat, seats_against
from competitor.policy.pipeline import Pipeline
from competitor.policy.task import Task
from competitor.rollout.bout import (
    ENDLESS_FRAME_LIMIT,
    NOT_FINITE,
    NOT_FINITE_CAUSE,
    Bout,
    Episode,
    cut_at,
)
from competitor.rollout.fit import check_fit
from competitor.rollout.opponents import Cast, Opponent
from competitor.runs.choice import Choice
from competitor.settings import number
from competitor.workers.leases import WAIT_SECONDS, Leases
from envfarm import limits
from envfarm.client.lease import LeasedEnv
from envfarm.envs import spaces
from envfarm.envs.layout import Layout
from envfarm.envs.seat import OUTCOME, ROLE
from envfarm.envs.simulator import solved
from envfarm.errors import SimulatorFault
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile
from submissions.defaults import MAX_EPISODES, MAX_SEED


class Actor(Protocol):
    def reset(self) -> None: ...

    def act(self, observation: Any) -> Any: ...


def seed_range(first: int, episodes: int) -> range:
    first = number("--seed", first, int, 0, MAX_SEED)
    return range(first, first + number("--episodes", episodes, int, 1, MAX_EPISODES))


def begin(env: LeasedEnv, task: Task, seed: int, layout: Layout | None = None) -> Bout:
    return checked(
        Bout(env, seed, task.frame_limit or env.time_limit or ENDLESS_FRAME_LIMIT, layout)
    )


def checked(bout: Bout) -> Bout:
    if bout.end == NOT_FINITE:
        raise SimulatorFault(NOT_FINITE_CAUSE)
    return bout


class Venue:
    """It leases the task's env and checks that `pipeline`, if given, fits it."""

    def __init__(
        self,
        task: Task,
        pipeline: Pipeline | None,
        farm: Farms | None = None,
        key_file: KeyFile = None,
        allow_mismatch: bool = False,
        home: str | None = None,
        step_timeout: float = limits.STEP_TIMEOUT,
        opponent: Opponent | None = None,
    ) -> None:
        self.task, self.opponent = task, opponent
        self.games: list[tuple[str, int]] = []  # in the last `play`: each role and outcome
        self.faults: list[str] = []  # of the last `play`
        self.solved: list[bool] = []  # likewise, for each whole episode that ended with a verdict
        with ExitStack() as held:
            leases = Leases(task, farm, key_file, 1, home, step_timeout, allow_mismatch)
            self._leases = held.enter_context(leases)
            [env] = self._leases.take()
            if pipeline:
                check_fit(pipeline, env.example_observation, env.action_space)
                self.layout = pipeline.layout
            else:
                self.layout = spaces.layout_of(env.observation_space, env.example_observation)
            self.places = seats_against(opponent, env) if opponent else [0, 1]
            self._take(env)
            self._held = held.pop_all()

    @classmethod
    def of(
        cls, choice: Choice, farm: Farms | None, key_file: KeyFile, allow_mismatch: bool
    ) -> Self:
        agent, _, task, home, step_timeout = choice
        return cls(task, agent.pipeline, farm, key_file, allow_mismatch, home, step_timeout)

    def _take(self, env: LeasedEnv) -> None:
        self.env = env
        if env.game:
            seat(env, Cast(self.opponent), cut_at(self.task.frame_limit, env.time_limit))

    def play(self, actor: Actor, seeds: Sequence[int]) -> dict[int, Episode]:
        """The whole episodes, by seed. One that a fault cut short is only among the `faults`."""
        episodes, self.faults, self.solved, self.games = {}, [], [], []
        for seed in seeds:
            try:
                episodes[seed] = self._episode(actor, seed)
            except SimulatorFault as fault:
                self.faults.append(str(fault))
                self.env.rel()
                if not (env := self._leases.acquire(WAIT_SECONDS)):
                    raise CompetitorError(f"No simulator is left to play on. {fault}") from None
                self._take(env)
        if not episodes:
            raise CompetitorError(f"Every episode ended in a fault. The last: {self.faults[-1]}")
        return episodes

    def _episode(self, actor: Actor, seed: int) -> Episode:
        bout = begin(self.env, self.task, seed, self.layout)
        actor.reset()
        while not checked(bout).end:
            try:
                action = actor.act(bout.observation)
            except CompetitorError as error:
                raise type(error)(f"Seed {seed}, frame {bout.length}: {error}") from None
            bout.step(action)
        if self.env.game:
            self.games.append((str(bout.info[ROLE]), bout.info[OUTCOME]))
        elif (verdict := solved(bout.info)) is not None:
            self.solved.append(verdict)
        return bout.so_far

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.env.hang_up()
        self._held.close()
