"""Scripted players. A script is called as `script(env, player)` when each episode begins.

It returns a function from that player's observation to its action.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from importlib.metadata import entry_points
from typing import Any

import numpy as np

from envfarm.envs import spaces
from envfarm.envs.actions import ActionParts, assemble
from envfarm.envs.game import Game
from envfarm.errors import EnvfarmError

GROUP = "envfarm.players"
RANDOM, IDLE = "random", "idle"

Act = Callable[[Any], Any]
Script = Callable[[Any, Any], Act]


class Scripts:
    """The game's own, in its dict `scripted_players`; ours; and those that are installed."""

    def __init__(self, game: Game) -> None:
        self.rng = np.random.default_rng()
        self._game, self._installed = game, entry_points(group=GROUP)
        self._spaces = dict(zip(game.keys, (s.action_space for s in game.sides), strict=True))
        own = game.own("scripted_players")
        own = dict(own) if isinstance(own, Mapping) else {}
        self._known: dict[str, Script] = own | {RANDOM: self._random, IDLE: self._idle} | own
        self.names = list(dict.fromkeys([*self._known, *sorted(self._installed.names)]))

    def __getitem__(self, name: str) -> Script:
        if name not in self.names:
            raise EnvfarmError(
                f"The farm has no scripted player {name!r:.80}, only {', '.join(self.names)}. "
                f"Install it there, under the entry-point group {GROUP}."
            )
        return self._known.get(name) or self._installed[name].load()

    def _random(self, env: Any, player: Any) -> Act:
        space = deepcopy(self._spaces[player])
        space.seed(int(self.rng.integers(2**31)))
        return lambda observation: space.sample()

    def _idle(self, env: Any, player: Any) -> Act:
        """As near to 0 as its actions go."""
        parts = ActionParts(spaces.action_form(self._spaces[player]), joint=False)
        numbers = np.clip(0, parts.low, parts.high)
        return lambda observation: assemble(parts.form, iter(numbers))
