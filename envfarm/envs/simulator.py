"""Presents whatever a user calls an env, on the old Gym API or the new, as a tidy Gymnasium env."""

import inspect
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from envfarm.envs import bullet, myo, spaces
from envfarm.envs.arrays import numbers
from envfarm.envs.layout import distinct
from envfarm.envs.skip import Step
from envfarm.errors import EnvfarmError

DEFAULT_FRAME_RATE = 30.0
VERDICTS = ("solved", "is_success")
_READ = frozenset(("real_reward", *VERDICTS))
_REWARDS = (float, int, np.number)
_SCALARS = (int, float, np.bool_, np.integer, np.floating)


class Simulator(gymnasium.Env[Any, Any]):
    """A tidy env's values pass through untouched.

    `time_limit` cuts episodes after that many frames. With `own_process`, so does a limit that the
    env only declares, and a seeded reset also seeds the global generators of `random` and NumPy,
    which many simulators draw from.
    """

    def __init__(
        self,
        env: Any,
        time_limit: int | None = None,
        render_mode: str | None = None,
        own_process: bool = False,
    ) -> None:
        for name in ("reset", "step", "action_space"):
            if not hasattr(env, name):
                raise EnvfarmError(
                    f"A {type(env).__name__} is not an env: it has no `{name}`. "
                    "An env needs `reset`, `step` and `action_space`."
                )
        self.env = env
        self.action_space = spaces.modern(env.action_space)
        self.observation_space = spaces.modern(getattr(env, "observation_space", None))
        self.metadata = dict(getattr(env, "metadata", None) or {})
        self.render_mode = getattr(env, "render_mode", None) or render_mode
        spec = getattr(env, "spec", None)
        self.spec = spec if isinstance(spec, gymnasium.envs.registration.EnvSpec) else None
        self.time_limit = time_limit or getattr(spec, "max_episode_steps", None)
        self.on_frame: Callable[[], None] = lambda: None  # called before each reset and step
        self.draw: Callable[[], Any] | None = None  # takes the place of the env's `render`
        self.batch: tuple[int, Callable[[], Any]] | None = None  # a vector env's size and factory
        self.flock: Callable[[int], Any] | None = None  # on a farm: a `Flock` of this many more
        self.outermost = True  # or else a wrapper may yet make its reward one number
        self.resets = self.steps = 0  # since it was built
        self._cut_at = self.time_limit if own_process else time_limit
        self._own_process = own_process
        self._frames = 0

    @property
    def unwrapped(self) -> gymnasium.Env[Any, Any]:
        return self.env.unwrapped if isinstance(self.env, gymnasium.Env) else self

    @property
    def layers(self) -> list[Any]:
        """The env's wrappers, of either API, and last the env itself."""
        layers = [self.env]
        while (inner := getattr(layers[-1], "__dict__", {}).get("env")) is not None:
            if any(inner is layer for layer in layers) or not hasattr(inner, "step"):
                break
            layers.append(inner)
        return layers

    @property
    def innermost(self) -> Any:
        return self.layers[-1]

    def names(self) -> dict[str, list[str]]:
        """`observation_names` and `action_names`, of the flat values, where the env has them."""
        found = bullet.names(self.innermost) if bullet.is_walker(self.innermost) else {}
        if myo.is_myo(self.innermost):
            found = myo.names(self.innermost)
        for layer in reversed(self.layers):
            for kind in ("observation_names", "action_names"):
                given = getattr(layer, "__dict__", {}).get(kind, getattr(type(layer), kind, None))
                if isinstance(given, list | tuple):
                    found[kind] = distinct([str(name) for name in given])
        return found

    def get_wrapper_attr(self, name: str) -> Any:
        if isinstance(self.env, gymnasium.Env):
            return self.env.get_wrapper_attr(name)
        return getattr(self.env, name)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.on_frame()
        self.resets += 1
        self._frames = 0
        arguments: dict[str, Any] = {}
        if seed is not None:
            super().reset(seed=seed)
            if self._own_process:
                random.seed(seed)
                np.random.seed(seed % 2**32)
                if bullet.is_walker(self.innermost):
                    bullet.forget_contacts(self.innermost)
            old_way = getattr(self.env, "seed", None)
            # An old wrapper takes any keyword, and hands it to an env that takes none.
            if takes(self.env.reset, "seed", or_any=not callable(old_way)):
                arguments["seed"] = seed
            elif callable(old_way):
                old_way(seed)
        if options is not None and takes(self.env.reset, "options"):
            arguments["options"] = options
        result = self.env.reset(**arguments)
        if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None):
            return result[0], dict(result[1] or {})
        return result, {}

    def step(self, action: Any) -> Step:
        self.on_frame()
        return self.count(self.env.step(action))

    def count(self, result: Any) -> Step:
        """What the env's own `step` returned, made tidy."""
        self.steps += 1
        self._frames += 1
        out_of_time = self._cut_at is not None and self._frames >= self._cut_at
        if type(result) is tuple and len(result) == 5 and not out_of_time:
            _, reward, terminated, truncated, info = result
            ordinary = terminated is truncated is False and isinstance(reward, float)
            if ordinary and type(info) is dict and _READ.isdisjoint(info):
                return result
        if not isinstance(result, (tuple, list)) or len(result) not in (4, 5):
            raise EnvfarmError(
                "The env's `step` must return (observation, reward, terminated, truncated, info), "
                f"or (observation, reward, done, info), but returned {result!r:.200}."
            )
        observation, reward, *flags, info = result
        info = _tidy(info)
        if len(flags) == 1:
            timed_out = bool(_truth(info.get("TimeLimit.truncated")))
            flags = [bool(flags[0]) and not timed_out, timed_out]
        terminated, truncated = (f if isinstance(f, np.bool_) else bool(f) for f in flags)
        if not isinstance(reward, _REWARDS):
            if (array := numbers(reward)) is not None and array.size == 1:
                reward = float(array.item())
            elif self.outermost:
                raise EnvfarmError(
                    f"A reward must be one number, but the env gave {reward!r:.200}. "
                    "Combine its parts in the env, or with a --wrapper. If they are players', give "
                    "the env Dict spaces by player."
                )
        return observation, reward, terminated, out_of_time or truncated, info

    def render(self) -> Any:
        if self.draw:
            return self.draw()
        with suppress(NotImplementedError):
            if render := getattr(self.env, "render", None):
                old = takes(render, "mode", or_any=False)
                return render(mode=self.render_mode) if old else render()
        raise EnvfarmError("The env cannot draw. Give it a `render` that returns a picture.")

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def takes(function: Callable[..., Any], name: str, or_any: bool = True) -> bool:
    """Whether `function` has the parameter `name`, or (with `or_any`) takes any keyword."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # written in C
        return False
    return name in parameters or (
        or_any and any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    )


def frame_rate(env: Any) -> float:
    """Simulator frames in a second of real time."""
    stated = env.metadata.get("render_fps") or env.metadata.get("video.frames_per_second")
    return float(stated or DEFAULT_FRAME_RATE)


def solved(info: Mapping[str, Any]) -> bool | None:
    """Whether the task is solved at this frame, if the env says: as MyoSuite's or goal envs do."""
    verdicts = (_truth(info[key]) for key in VERDICTS if key in info)
    return next((verdict for verdict in verdicts if verdict is not None), None)


def _truth(value: Any) -> bool | None:
    flags = numbers(value) if value is not None else None
    return None if flags is None else bool(flags.all())


def _tidy(info: Any) -> dict[str, Any]:
    """Makes readable the keys that we read. The env's own dict is never changed."""
    if not isinstance(info, dict):
        info = dict(info) if isinstance(info, Mapping) else {}
    for key in _READ:
        if not isinstance(value := info.get(key, 0), _SCALARS):
            array = numbers(value)
            if key == "real_reward":  # one number, or else the reward stands for it
                info = {name: item for name, item in info.items() if name != key}
                info |= {key: float(array.item())} if array is not None and array.size == 1 else {}
            elif array is not None and hasattr(value, "__array__"):  # a tensor
                info = {**info, key: array}
    return info
