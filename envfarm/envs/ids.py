"""The three kinds of env id: `Id`, `module:Id` and `file.py:factory`."""

import difflib
import os
import sys
from collections.abc import Collection
from typing import Any

from envfarm.errors import UnknownEnv

# The env argument that lists wrappers, innermost first. No constructor can have it as its own.
WRAPPERS = "envfarm.wrappers"
PLAYER = "envfarm.player"  # likewise, the one that names our seat in a game


def split(env_id: str) -> tuple[str, str]:
    """The module or file, which may be empty, and the name."""
    source, _, name = env_id.rpartition(":")
    return source, name


def suggest(name: str, known: Collection[str]) -> str:
    """A sentence, with a space before it, that offers the nearest names; or nothing."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(name.lower(), by_lower, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(by_lower[word] for word in near)}?" if near else ""


def among(wanted: str | None, hosted: Collection[str]) -> str:
    """The hosted id that `wanted` names. Machines may keep the same file in different folders."""
    if wanted is not None and wanted in hosted:
        return wanted
    found = [env_id for env_id in hosted if wanted is None or _same(wanted, env_id)]
    if len(found) == 1:
        return found[0]
    if found:
        raise UnknownEnv(f"Several envs are hosted. Name one of them: {', '.join(found)}.")
    raise UnknownEnv(
        f"{wanted} is not hosted, only {', '.join(hosted)}.{suggest(str(wanted), hosted)} "
        f"To host it, start the farm with `--env {wanted}`."
    )


def _same(first: str, second: str) -> bool:
    (source, name), (other_source, other_name) = split(first), split(second)
    if source.endswith(".py") or other_source.endswith(".py"):
        return name == other_name and os.path.basename(source) == os.path.basename(other_source)
    return name == other_name and not (source and other_source)


def find_code(thing: Any) -> str | None:
    """The id by which another process can import this class or function, if there is one."""
    module = sys.modules.get(getattr(thing, "__module__", ""))
    name, file = getattr(thing, "__qualname__", ""), getattr(module, "__file__", None)
    if not (module and file and getattr(module, name, None) is thing):
        return None
    if module.__name__ == "__main__" or not os.path.isfile(file):  # importing it would run it all
        return None
    installed = module.__package__ or "site-packages" in file
    return f"{module.__name__ if installed else os.path.abspath(file)}:{name}"
