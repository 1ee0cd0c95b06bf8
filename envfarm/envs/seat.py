"""A game as an ordinary env: one player's view of it, with an opponent in the other seat."""

import math
import random
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

from envfarm.envs.game import Game
from envfarm.envs.ids import suggest
from envfarm.envs.roles import Roles
from envfarm.envs.scripted import Script, Scripts
from envfarm.envs.simulator import Simulator
from envfarm.envs.skip import Step
from envfarm.errors import EnvfarmError

OUTCOME, ROLE = "outcome", "role"  # keys of every info
MOST_ALONE = 10_000  # frames that the opponent may play on for, once our player is done
_LEAST_PICTURE = 16


class Seat(gymnasium.Env[Any, Any]):
    """With no `player`, even seeds take the first seat, and the next the second, of the same game.

    Unless the game is symmetric, its spaces are then those of `Roles`.
    """

    def __init__(self, game: Game, player: Any = None, time_limit: int | None = None) -> None:
        self.game, self.env, self.scripts = game, game.env, Scripts(game)
        self.metadata = dict(getattr(self.env, "metadata", None) or {})
        self.render_mode = getattr(self.env, "render_mode", None)
        self.time_limit = time_limit or _declared_limit(game)
        self.on_frame: Callable[[], None] = lambda: None  # while the opponent plays alone
        names = [side.name for side in game.sides]
        if player is not None and str(player) not in names:
            raise EnvfarmError(
                f"The game has no player {player!r:.80}.{suggest(str(player), names)} "
                f"Name {' or '.join(names)}."
            )
        self._fixed = None if player is None else names.index(str(player))
        self.place = self._fixed or 0
        self.roles = None
        if player is None and not self._symmetric():
            self.roles = Roles(game.sides, game.own("observation_names"))
            self.observation_names = self.roles.names
        own = self.roles or game.sides[self.place]
        self.observation_space, self.action_space = own.observation_space, own.action_space
        self.clear()

    def clear(self) -> None:
        """What a program may set, for the episodes that follow."""
        self.opponent: Script = self.scripts[self.scripts.names[0]]
        self.stand_in: Script | None = None  # plays our seat, whatever action is given
        self.cut_at: int | None = None  # a limit in frames, beside the game's own
        self.overhear: Callable[[Step], None] | None = None  # gets the opponent's steps

    def _symmetric(self) -> bool:
        """A picture has no room for a flag, so it must itself show which side sees it."""
        first, second = self.game.sides
        seen = first.example
        picture = isinstance(seen, np.ndarray) and seen.dtype == np.uint8 and seen.ndim > 1
        picture = picture and sorted(seen.shape)[-2] >= _LEAST_PICTURE
        return repr(first[1:3]) == repr(second[1:3]) and bool(
            self.metadata.get("symmetric") or picture
        )

    def describe(self) -> dict[str, Any]:
        sides = self.game.sides
        return {
            "sides": [side.to_data() for side in sides],
            "seats": self.roles.to_data() if self.roles else [{"name": s.name} for s in sides],
            "place": self._fixed,
            "symmetric": self._symmetric(),
            "scripts": self.scripts.names,
        }

    def view(self, place: int, observation: Any) -> Any:
        return self.roles.observation(place, observation) if self.roles else observation

    def native(self, place: int, action: Any) -> Any:
        return self.roles.action(place, action) if self.roles else action

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        game, self.scripts.rng, self._frames = self.game, self.np_random, 0
        if self._fixed is None:
            self.place = 1 - self.place if seed is None else seed % 2
            if seed is not None:  # also for a game that draws from the global generators
                random.seed(seed := seed // 2)
                np.random.seed(seed % 2**32)
        game.reset(seed)
        self._theirs = self.opponent(self.env, game.keys[1 - self.place])
        self._ours = self.stand_in and self.stand_in(self.env, game.keys[self.place])
        return self.view(self.place, game.observations[self.place]), game.infos[self.place]

    def step(self, action: Any) -> Step:
        game, place = self.game, self.place
        if not game.playing[place]:
            raise gymnasium.error.ResetNeeded("The episode is over. Call `reset`.")
        action = self._ours(game.observations[place]) if self._ours else self.native(place, action)
        observation, reward, terminated, truncated, info = self._advance({place: action})[place]
        truncated = truncated or self._out_of_time
        if (over := terminated or truncated) and game.playing[1 - place]:
            observation = deepcopy(observation)
            for _ in range(MOST_ALONE):  # who has won shows only when both are done
                if self._out_of_time or not game.playing[1 - place]:
                    break
                self.on_frame()
                self._advance({})
        return self._told(place, (observation, reward, terminated, truncated, info), over)

    def _told(self, place: int, step: Step, over: bool) -> Step:
        outcome = self.game.outcome(place, over)
        info = {OUTCOME: outcome, ROLE: self.game.sides[place].name} | step[4] | {OUTCOME: outcome}
        if over:
            info.setdefault("is_success", outcome > 0)
        return self.view(place, step[0]), *step[1:4], info

    @property
    def _out_of_time(self) -> bool:
        return self._frames >= min(self.time_limit or math.inf, self.cut_at or math.inf)

    def _advance(self, actions: dict[int, Any]) -> dict[int, Step]:
        game, other = self.game, 1 - self.place
        if game.playing[other]:
            actions[other] = self._theirs(game.observations[other])
        steps = game.step(actions)
        self._frames += 1
        if self.overhear and other in steps:
            self.overhear(
                self._told(other, steps[other], self._out_of_time or not any(game.playing))
            )
        return steps

    def render(self) -> Any:
        if not hasattr(self.env, "render"):
            raise NotImplementedError
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _declared_limit(game: Game) -> int | None:
    limits = game.own("max_cycles"), getattr(game.own("spec"), "max_episode_steps", None)
    return next((limit for limit in limits if type(limit) is int and limit > 0), None)


def seated(game: Game, player: Any, time_limit: int | None, render_mode: str | None) -> Simulator:
    seat = Seat(game, player, time_limit)
    simulator = Simulator(seat, seat.time_limit, render_mode, own_process=True)
    seat.on_frame = lambda: simulator.on_frame()
    return simulator


def seat_of(simulator: Simulator) -> Seat | None:
    return simulator.env if isinstance(simulator.env, Seat) else None
