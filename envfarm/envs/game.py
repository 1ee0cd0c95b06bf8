"""Games of two who act at once: PettingZoo's Parallel envs, and those of dicts by player."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from envfarm.envs import spaces
from envfarm.envs.simulator import takes
from envfarm.envs.skip import Step
from envfarm.errors import EnvfarmError

_ALL = "__all__"  # a flag for every player, in RLlib's envs
_BY_PLAYER = (dict, Mapping)  # the first is far quicker to check
_AT_ONCE = "Only games in which both players act at every step can be played."


class Side(NamedTuple):
    name: str
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    example: Any  # an observation

    def to_data(self) -> dict[str, Any]:
        described = {n: spaces.describe(v) for n, v in self._asdict().items() if "space" in n}
        return self._asdict() | described

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Side":
        seen, actions = (spaces.build(data[f"{kind}_space"]) for kind in ("observation", "action"))
        return cls(data["name"], seen, actions, data["example"])


def players_of(env: Any, wrapped_later: bool = False) -> list[Any] | None:
    """Their keys, if it is a game. Only a step shows whether an env of dicts is one.

    One that cannot be played is refused, unless a wrapper may yet change that.
    """
    space = getattr(env, "action_space", None)
    if callable(space) or (space is None and hasattr(env, "action_spaces")):
        if hasattr(env, "agent_iter") and not wrapped_later:
            raise EnvfarmError(
                f"This game is turn-based (PettingZoo's AEC API). {_AT_ONCE} If its module has a "
                "`parallel_env`, name that."
            )
        keys = getattr(env, "possible_agents", None)
    else:
        keys = _keys_of_dicts(env)
    if keys is not None and len(keys) != 2 and not wrapped_later:
        raise EnvfarmError(
            f"A game must have two players, and this has {len(keys)}: {list(keys)!r:.200}. Choose "
            "its arguments so, with --env-arg."
        )
    return keys and list(keys)


def _keys_of_dicts(env: Any) -> list[Any] | None:
    actions = _parts(getattr(env, "action_space", None))
    declared = getattr(env, "observation_space", None)
    if len(actions) < 2 or not (declared is None or _parts(declared).keys() == actions.keys()):
        return None
    with suppress(Exception):  # which the env's first real step will show
        seen = _reset(env, None)[0]
        rewards = env.step({key: spaces.modern(actions[key]).sample() for key in seen})[1]
        if rewards.keys() <= {*actions, _ALL}:
            return list(actions)
    return None


def _parts(space: Any) -> Mapping[Any, Any]:
    parts = getattr(space, "spaces", space)
    return parts if isinstance(parts, Mapping) else {}


def _reset(env: Any, seed: int | None) -> tuple[Any, Any]:
    result = env.reset(seed=seed) if seed is not None and takes(env.reset, "seed") else env.reset()
    return result if isinstance(result, tuple) else (result, {})


class Game:
    """Players go by their places, 0 and 1. One that is done stays so until the next reset."""

    def __init__(self, env: Any, keys: list[Any]) -> None:
        self.env, self.keys = env, keys
        self._parallel = not _parts(getattr(env, "action_space", None))
        self._rule = rule if callable(rule := self.own("winner")) else None
        self.reset(None)
        self.sides = [
            Side(str(key), self._space("observation", key), self._space("action", key), seen)
            for key, seen in zip(keys, deepcopy(self.observations), strict=True)
        ]

    def own(self, name: str) -> Any:
        """An attribute of the env, or of the one within its wrappers."""
        return getattr(self.env, name, getattr(getattr(self.env, "unwrapped", None), name, None))

    def _space(self, kind: str, key: Any) -> gymnasium.Space[Any]:
        one = getattr(self.env, f"{kind}_space", None)
        each = one if one is not None else getattr(self.env, f"{kind}_spaces", None)
        return spaces.modern(one(key) if callable(one) else _parts(each).get(key))

    def reset(self, seed: int | None) -> None:
        seen, infos = _reset(self.env, seed)
        if not isinstance(seen, Mapping) or any(key not in seen for key in self.keys):
            raise EnvfarmError(
                f"The game's `reset` does not give both players an observation, as if it were "
                f"turn-based. {_AT_ONCE}"
            )
        self.observations = [seen[key] for key in self.keys]
        self.infos = [self._info(infos, key) for key in self.keys]
        if all("active_agent" in info for info in self.infos):  # as PettingZoo's converter says
            raise EnvfarmError(f"This game is turn-based. {_AT_ONCE}")
        self.playing, self.returns = [True, True], [0.0, 0.0]
        self._actions: dict[Any, Any] = {}

    def step(self, actions: Mapping[int, Any]) -> dict[int, Step]:
        """Both are of those who are still playing."""
        given = {self.keys[place]: action for place, action in actions.items()}
        # An env of dicts may want every key, whoever is done.
        self._actions = given if self._parallel else self._actions | given
        seen, rewards, *flags, infos = self.env.step(dict(self._actions))
        steps = {}
        for place in actions:
            key = self.keys[place]
            terminated, truncated = _flag(flags[0], key), len(flags) > 1 and _flag(flags[1], key)
            if key in seen:
                self.observations[place] = seen[key]
            elif not (terminated or truncated):
                raise EnvfarmError(
                    f"The game gave {key} no observation, as if it were turn-based. {_AT_ONCE}"
                )
            reward, info = _number(rewards.get(key, 0)), self._info(infos, key)
            self.returns[place] += _number(info.get("real_reward", reward))
            self.playing[place] = not (terminated or truncated)
            steps[place] = self.observations[place], reward, terminated, truncated, info
        return steps

    def _info(self, infos: Any, key: Any) -> dict[str, Any]:
        """Its own part, where the whole or a value within it is by player."""
        if not infos:
            return {}
        if isinstance(own := infos.get(key), _BY_PLAYER):
            return dict(own)
        return {
            name: value[key] if isinstance(value, Mapping) and key in value else value
            for name, value in infos.items()
            if name not in self.keys
        }

    def outcome(self, place: int, over: bool) -> int:
        """1 for a win, 0 for a draw, -1 for a loss: by the game's rule, or the higher return."""
        if not self._rule:
            ours, theirs = self.returns[place], self.returns[1 - place]
            return (ours > theirs) - (ours < theirs)
        winner = self._rule() if over else None
        if winner is not None and winner not in self.keys:
            raise EnvfarmError(
                f"The game's `winner` gave {winner!r:.80}. It must give one of {self.keys}, or "
                "None for a draw."
            )
        return 0 if winner is None else 1 if winner == self.keys[place] else -1


def _number(value: Any) -> float:
    return float(value if type(value) in (int, float) else np.asarray(value, float).item())


def _flag(flags: Any, key: Any) -> bool:
    return bool(flags.get(key) or flags.get(_ALL)) if isinstance(flags, _BY_PLAYER) else bool(flags)
