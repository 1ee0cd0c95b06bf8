"""Builds the env that an id names. This imports and runs code, so ids come only from the user."""

import importlib
import importlib.util
import inspect
import os
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envfarm.envs import handed, ids, myo, views
from envfarm.envs.flock import First
from envfarm.envs.game import Game, players_of
from envfarm.envs.seat import seat_of, seated
from envfarm.envs.simulator import Simulator, takes
from envfarm.errors import EnvfarmError, NeedsArguments, SimulatorFault, UnknownEnv, summary


def make(env_id: str, args: Mapping[str, Any]) -> tuple[Simulator, Any]:
    """Build a simulator for a process that it has to itself. Returns it and one observation.

    That observation comes from a throwaway reset: a fresh PyBullet env's first episode differs
    from all later ones with the same seed, and nobody should get that one.
    """
    return build(env_id, args)[:2]


def build(env_id: str, args: Mapping[str, Any]) -> tuple[Simulator, Any, dict[str, Any]]:
    """As `make`, with the arguments in full: the registered ones too."""
    create, defaults, time_limit = _find(env_id)
    arguments = {**defaults, **args}
    wrappers = arguments.pop(ids.WRAPPERS, ())
    player = arguments.pop(ids.PLAYER, None)
    in_full = dict(arguments)
    screen = arguments.pop(views.SCREEN, False)
    several = arguments.pop(views.TASKS, None)
    if screen not in (True, False):
        raise EnvfarmError(f"{views.SCREEN} must be true or false, not {screen!r}.")
    if screen and arguments.setdefault("render_mode", "rgb_array") != "rgb_array":
        raise EnvfarmError(
            "An env that observes its screen cannot open a window too. Film it with --video."
        )
    try:
        each = [{}] if several is None else views.task_args(several)
        made = [
            _create(env_id, create, arguments | own, time_limit, wrappers, player) for own in each
        ]
        simulators, wrappers = [simulator for simulator, _ in made], made[0][1]
        if seat_of(simulators[0]) and (screen or several is not None):
            raise EnvfarmError(f"A game takes no {views.SCREEN} or {views.TASKS}. Leave it out.")
        if simulators[0].batch and (screen or wrappers or several is not None):
            raise EnvfarmError(
                f"A vector env takes no --wrapper, {views.SCREEN} or {views.TASKS}. Wrap it in "
                "the function that builds it."
            )
        if screen:
            simulators = [_viewed(views.Screen(one), [one]) for one in simulators]
        for name in wrappers:
            simulators = [_wrapped(one, name) for one in simulators]
        simulator = simulators[0]
        if several is not None:
            for one in simulators:
                one.reset()
            simulator = _viewed(views.Tasks(simulators), simulators)
        return simulator, simulator.reset()[0], in_full
    except EnvfarmError:
        raise
    except (Exception, SystemExit) as error:
        raise SimulatorFault(f"{env_id} failed to start: {summary(error)}") from error


def _create(
    env_id: str,
    create: Callable[..., Any],
    arguments: dict[str, Any],
    time_limit: int | None,
    wrappers: Sequence[str],
    player: Any,
) -> tuple[Simulator, Sequence[str]]:
    """And the wrappers that are still to come. A game's go around the game itself."""
    if not takes(create, "max_episode_steps", or_any=False):
        time_limit = arguments.pop("max_episode_steps", time_limit)
    render_mode = arguments.get("render_mode")
    if not takes(create, "render_mode"):  # the old API names the mode at each `render`
        arguments.pop("render_mode", None)
    if takes(create, "seed", or_any=False):
        seed = inspect.signature(create).parameters["seed"]
        if seed.default is seed.empty:
            arguments.setdefault("seed", secrets.randbits(31))
    _check_arguments(env_id, create, arguments)
    myo.keep_no_log()
    try:
        env = create(**arguments)
    except gymnasium.error.UnregisteredEnv:  # a factory has called `gymnasium.make`
        _register_all()
        env = create(**arguments)
    myo.keep_no_log()  # where the factory has only now imported it
    if isinstance(env, gymnasium.vector.VectorEnv) and player is None:
        return _first_of(env, create, arguments, time_limit), wrappers
    if (players := players_of(env, bool(wrappers))) and wrappers:
        for name in wrappers:
            env = _wrap(name, env)
        players, wrappers = players_of(env), ()
    if players:
        simulator = seated(Game(env, players), player, time_limit, render_mode)
    elif player is None:
        simulator = Simulator(env, time_limit, render_mode, own_process=True)
    else:
        raise EnvfarmError(f"{env_id} is no game of two players. Leave --player out.")
    if render_mode == "human" and simulator.unwrapped is not simulator:
        # The client keeps the pace, so the env must not sleep as well.
        simulator.unwrapped.metadata = {**simulator.metadata, "render_fps": 10_000}
    return simulator, wrappers


def _first_of(
    vector: Any, create: Callable[..., Any], arguments: dict[str, Any], time_limit: int | None
) -> Simulator:
    """Single episodes cost a step of every part, so they get a smaller vector env if they can."""
    count = vector.num_envs
    if "num_envs" in arguments or takes(create, "num_envs", or_any=False):
        vector.close()
        vector = create(**arguments | {"num_envs": 1})
    first = First(vector)
    simulator = Simulator(first, time_limit or first.time_limit, own_process=True)
    simulator.batch = count, partial(create, **arguments)
    return simulator


def _register_all() -> None:
    """The ids of installed simulators, and those of the program that started this one."""
    for plugin in entry_points(group="envfarm.envs"):
        with suppress(ImportError):
            plugin.load()
    for name in handed.registrations():
        if name not in gymnasium.registry:
            with suppress(UnknownEnv):
                gymnasium.registry[name] = handed.load(name)


def _wrapped(simulator: Simulator, name: str) -> Simulator:
    simulator.outermost = False
    # Some wrappers look for the time limit here.
    simulator.spec = simulator.spec or EnvSpec("Env-v0", max_episode_steps=simulator.time_limit)
    return _viewed(_wrap(name, simulator), [simulator])


def _wrap(name: str, env: Any) -> Any:
    source, member = ids.split(name)
    if handed.is_held(name):
        wrap = handed.load(name)
    elif not source or not callable(wrap := getattr(module := _import(source), member, None)):
        near = ids.suggest(member, dir(module)) if source else ""
        raise UnknownEnv(
            f"There is no wrapper {name}.{near} Name one as `module:Class` or `file.py:Class`, "
            "such as gymnasium.wrappers:TimeAwareObservation."
        )
    try:
        inspect.signature(wrap).bind(env)
    except TypeError as error:
        raise EnvfarmError(
            f"The wrapper {name} takes more than an env: {error}. Name a function that takes the "
            "env, and returns it wrapped."
        ) from None
    return wrap(env)


def _viewed(view: gymnasium.Env[Any, Any], simulators: list[Simulator]) -> Simulator:
    limits = [simulator.time_limit or 0 for simulator in simulators]
    return Simulator(view, max(limits) if all(limits) else None)


def _check_arguments(env_id: str, create: Callable[..., Any], arguments: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(create)
    except ValueError:  # written in C
        return
    for bind, kind in ((signature.bind_partial, EnvfarmError), (signature.bind, NeedsArguments)):
        try:
            bind(**arguments)
        except TypeError as error:
            raise kind(
                f"{env_id} cannot be built: {error}. Its arguments are "
                f"({', '.join(signature.parameters)}); give them as `--env-arg KEY=VALUE`."
            ) from None


def _find(env_id: str) -> tuple[Callable[..., Any], dict[str, Any], int | None]:
    """The factory, its registered arguments, and its time limit in frames."""
    source, name = ids.split(env_id)
    if handed.is_handed(env_id) and handed.is_held(env_id):
        return handed.load(env_id), {}, None
    if not source and name.endswith(".py"):
        raise UnknownEnv(f"Name the function or class that builds the env, as in {name}:make_env.")
    known = []
    if source:
        module = _import(source)
        if callable(factory := getattr(module, name, None)):
            return factory, {}, None
        known = [key for key, value in vars(module).items() if callable(value)]
        if name not in gymnasium.registry and (old := _in_old_gym(name)):  # before any of ours
            return old, {}, None
    absent = ""
    for plugin in entry_points(group="envfarm.envs"):
        if name in gymnasium.registry:
            break
        try:
            plugin.load()
        except ImportError:  # an optional simulator that is not installed
            if name.lower().startswith(plugin.name[:3]):
                absent = f" If it is one of {plugin.name}'s, run `pip install {plugin.name}`."
    spec: Any = gymnasium.registry.get(name) or (handed.is_held(name) and handed.load(name))
    if spec:
        if spec.additional_wrappers or spec.entry_point is None:
            return partial(gymnasium.make, spec), {}, spec.max_episode_steps
        # Not through `gymnasium.make`, whose wrappers refuse the old API.
        create: Any = spec.entry_point
        try:
            create = load_env_creator(create) if isinstance(create, str) else create
        except Exception as error:
            raise UnknownEnv(f"{env_id} cannot be loaded: {summary(error)}") from error
        return create, spec.kwargs, spec.max_episode_steps
    if old := _in_old_gym(name):
        return old, {}, None
    raise UnknownEnv(
        f"There is no env {env_id}.{ids.suggest(name, [*known, *gymnasium.registry])}{absent} "
        "Name an env of your own as `module:Id` or `file.py:factory`."
    )


def reward_threshold(env_id: str) -> float | None:
    """The return at which an env that has been built is registered as solved."""
    return getattr(gymnasium.registry.get(ids.split(env_id)[1]), "reward_threshold", None)


def _in_old_gym(name: str) -> Callable[..., Any] | None:
    if old_gym := sys.modules.get("gym"):
        with suppress(old_gym.error.Error):
            return partial(old_gym.make, old_gym.spec(name).id)
    return None


def _import(source: str) -> ModuleType:
    is_file = source.endswith(".py")
    if is_file and not os.path.isfile(source):
        raise UnknownEnv(f"There is no file {os.path.abspath(source)}. Check the path in the id.")
    try:
        if is_file:
            return _import_file(Path(source).resolve())
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        return importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise UnknownEnv(f"Cannot import {source}: {summary(error)}") from error


def _import_file(path: Path) -> ModuleType:
    if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):  # as for its wrapper
        return sys.modules[path.stem]
    sys.path.insert(0, str(path.parent))  # as for a script, its neighbours can be imported
    name = path.stem if path.stem not in sys.modules else f"_envfarm_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
