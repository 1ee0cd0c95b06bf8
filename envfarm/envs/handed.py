"""Envs and wrappers that exist only in a program's memory, such as a lambda.

This is the one place where code travels. It goes from a program to its own embedded farm and on
to that farm's workers, over the sockets that they inherit, and never to a file or the network.
"""

import hashlib
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import cloudpickle

from envfarm.envs import ids
from envfarm.errors import EnvfarmError, UnknownEnv, summary

_ID = re.compile(r"<program \w+>:.*", re.DOTALL)
_pickles: dict[str, bytes] = {}  # by id: what this process holds, or was handed by its parent


def id_of(thing: Any) -> str:
    """For an id, a factory, a wrapper or an env. One that `is_handed` holds only in here."""
    if isinstance(thing, str):
        return thing
    if found := ids.find_code(thing):
        return found
    is_env = hasattr(thing, "step") and not isinstance(thing, type)
    if not (is_env or callable(thing)):
        raise EnvfarmError(f"{thing!r:.80} is no env. Give an id, a factory or an env.")
    inner = getattr(thing, "unwrapped" if is_env else "func", thing)
    name = getattr(inner, "__name__", type(inner).__name__).replace(":", "")
    try:
        data = cloudpickle.dumps((lambda: thing) if is_env else thing)
    except Exception as error:
        raise EnvfarmError(
            f"{name} cannot be copied to the simulators' processes: {summary(error)}. Give a "
            "function that builds it there, such as `lambda: MyEnv(size=3)`."
        ) from None
    _pickles[env_id := f"<program {hashlib.sha256(data).hexdigest()[:8]}>:{name}"] = data
    return env_id


def is_handed(env_id: str) -> bool:
    return bool(_ID.fullmatch(env_id))


def is_held(env_id: str) -> bool:
    return env_id in _pickles


def parcel(env_ids: Iterable[str]) -> dict[str, bytes]:
    """What a child needs for these. That includes an id which only this program has registered."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    found = {}
    for env_id in env_ids:
        if is_held(env_id):
            found[env_id] = _pickles[env_id]
            if is_handed(env_id):  # which may make any of them
                found |= parcel(name for name in registry if not is_held(name))
        elif is_handed(env_id):
            raise UnknownEnv(
                f"{ids.split(env_id)[1]} was handed over by the program that trained on it, and "
                "code is never stored. Give it again: from Python as `env=` or `wrappers=`, or "
                "else as file.py:name, in place of the id or with --env or --wrapper."
            )
        elif env_id in registry:
            with suppress(Exception):  # the child may well know it already
                found[env_id] = cloudpickle.dumps(registry[env_id])
    return found


def registrations() -> list[str]:
    """The ids that were handed over with their specs."""
    return [name for name in _pickles if not is_handed(name)]


def receive(pickles: dict[str, bytes]) -> None:
    _pickles.update(pickles)


def load(env_id: str) -> Any:
    try:
        return cloudpickle.loads(_pickles[env_id])
    except Exception as error:
        raise UnknownEnv(f"{env_id} cannot be loaded: {summary(error)}") from error
