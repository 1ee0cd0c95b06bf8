"""Who else may play a game beside the simulator: an agent, an ONNX graph, or a script there."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from competitor.errors import AgentError
from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import Controller, Pipeline
from competitor.policy.seats import for_player
from competitor.rollout.fit import check_fit
from competitor.rollout.foreign import Foreign, Reader
from envfarm.envs.game import Side
from envfarm.envs.scripted import Act, Script
from envfarm.envs.seat import Seat
from envfarm.envs.spaces import layout_of
from envfarm.errors import EnvfarmError

AGENT, ONNX, SCRIPT = "agent", "onnx", "script"


@dataclass(frozen=True, eq=False)
class Opponent:
    """It travels to each simulator once, and after that only its `key` does."""

    name: str
    kind: str = SCRIPT
    content: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    key: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def agent(
        cls, name: str, pipeline: Pipeline, policy: Ensemble, player: str | None = None
    ) -> "Opponent":
        """`player` is the one seat that it was made for, if it was."""
        data, arrays = policy.to_data()
        content = {"stages": pipeline.to_data(), "policy": data, "player": player}
        return cls(name, AGENT, content, arrays)

    def starter(self, side: Side, place: int) -> Callable[[], Act]:
        """What to call as each episode begins. Raises AgentError if it cannot play that side."""
        if self.kind == ONNX:
            graph = Foreign(self.arrays["model"].tobytes(), self.name)
            layout = layout_of(side.observation_space, side.example)
            read = Reader(side.action_space, self.name)
            read.check(graph(layout.flatten(side.example)))
            return lambda: lambda observation: read(graph(layout.flatten(observation)))
        if (player := self.content["player"]) not in (None, side.name):
            raise AgentError(f"{self.name} is the agent of {player}.")
        whole = Pipeline.from_data(self.content["stages"])
        both = Ensemble.from_data(self.content["policy"], self.arrays)
        pipeline, policy = for_player(whole, both, place)
        check_fit(pipeline, side.example, side.action_space)
        return lambda: Controller(pipeline, policy).act

    def places(self, game: dict[str, Any]) -> list[int]:
        """The seats that it can take, of which there is one at least."""
        if self.kind == SCRIPT:
            if self.name not in game["scripts"]:
                raise AgentError(
                    f"There is no run, agent or .onnx file {self.name!r:.200}, and the farm's "
                    f"scripted players are {', '.join(game['scripts'])}. Name one of those."
                )
            return [0, 1]
        found, troubles = [], dict[str, None]()
        for place, side in enumerate(map(Side.from_data, game["sides"])):
            try:
                self.starter(side, place)
                found.append(place)
            except AgentError as error:
                troubles[str(error)] = None
        if not found:
            raise AgentError(f"{self.name} can play neither side. {' '.join(troubles)}")
        return found


SELF = Opponent("self", key="self")  # the policy that is learning, with its exploration


class Cast(NamedTuple):
    opponent: Opponent | None = None  # None for the game's usual one
    stand_in: Opponent | None = None  # plays our seat, in the policy's place

    def to_data(self) -> list[str | None]:
        return [one.key if one else None for one in self]

    @classmethod
    def from_data(cls, keys: list[str | None]) -> "Cast":
        return cls(*(Opponent("", key=key) if key else None for key in keys))


class Bench:
    """The opponents that a rollout has been sent."""

    def __init__(self, seat: Seat) -> None:
        self.data: dict[str, dict[str, Any]] = {}
        self._seat = seat
        self._starters: dict[tuple[str, int], Callable[[], Act]] = {}

    def update(self, new: dict[str, dict[str, Any]], forgotten: list[str]) -> None:
        self.data |= new
        for key in forgotten:
            del self.data[key]
            for place in (0, 1):
                with suppress(KeyError):
                    del self._starters[key, place]

    def call(self, cast: Cast, frame_limit: int | None) -> None:
        """For the episodes that follow."""
        seat = self._seat
        seat.clear()
        seat.cut_at = frame_limit
        if cast.opponent and cast.opponent.key != SELF.key:
            seat.opponent = self._script(cast.opponent.key)
        seat.stand_in = self._script(cast.stand_in.key) if cast.stand_in else None

    def _script(self, key: str) -> Script:
        who, game = Opponent(**self.data[key]), self._seat.game
        if who.kind == SCRIPT:
            return self._seat.scripts[who.name]

        def script(env: Any, player: Any) -> Act:
            if (key, place := game.keys.index(player)) not in self._starters:
                try:
                    self._starters[key, place] = who.starter(game.sides[place], place)
                except AgentError as error:
                    raise EnvfarmError(f"On the farm: {error}") from None
            return self._starters[key, place]()

        return script
