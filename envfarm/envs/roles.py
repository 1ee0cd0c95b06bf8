"""One observation and one action that serve both sides of a game, so that one policy plays both."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from envfarm.envs import spaces
from envfarm.envs.actions import ActionParts
from envfarm.envs.game import Side
from envfarm.envs.layout import LayoutError
from envfarm.errors import EnvfarmError

FLAG = "player="  # how the names of the last two features begin


class Roles:
    """The observation is flat, and ends with a one-hot of the side that sees it.

    Sides that see different things each have a stretch of their own, which is 0 for the other.
    Sides that act differently each read as many values as they need, from the first.
    """

    def __init__(self, sides: list[Side], own_names: Any = None) -> None:
        self._sides = sides
        try:
            self._layouts = first, second = [
                spaces.layout_of(side.observation_space, side.example) for side in sides
            ]
            forms = [spaces.action_form(side.action_space) for side in sides]
        except LayoutError as error:
            raise EnvfarmError(f"A player of this game cannot be learnt. {error}") from None
        alike = first.leaves == second.leaves
        self._offsets = [0, 0 if alike else first.size]
        named = isinstance(own_names, list | tuple) and len(own_names) == first.size
        self.names = [*own_names] if named else first.names
        if not alike:
            pairs = zip(sides, self._layouts, strict=True)
            self.names = [f"{side.name}.{n}" for side, layout in pairs for n in layout.names]
        self.names += [FLAG + side.name for side in sides]
        self.observation_space = Box(-np.inf, np.inf, (len(self.names),), np.float32)
        self.action_space = sides[0].action_space
        self._parts = [ActionParts(form, joint=False) for form in forms if forms[0] != forms[1]]
        if self._parts:
            self.action_space = Box(-1, 1, (max(parts.size for parts in self._parts),))

    def observation(self, place: int, own: Any) -> np.ndarray:
        flat, first = self._layouts[place].flatten(own), self._offsets[place]
        both = np.zeros(len(self.names), np.float32)
        both[first : first + len(flat)], both[place - 2] = flat, 1
        return both

    def action(self, place: int, action: Any) -> Any:
        return self._parts[place](action[: self._parts[place].size]) if self._parts else action

    def to_data(self) -> list[dict[str, Any]]:
        """For each side, what it takes to cut a policy for it alone out of one for both."""
        return [
            {
                "name": side.name,
                "leaves": self._layouts[place].to_data(),
                "offset": self._offsets[place],
                "form": self._parts[place].form if self._parts else None,
            }
            for place, side in enumerate(self._sides)
        ]
