"""What `train` was asked to do: its flags, over its config file."""

import argparse
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from competitor.config.settings import FIELDS
from competitor.errors import SettingsError
from competitor.settings import flag, read_config, refuse_unknown
from competitor.workers.leases import is_embedded
from envfarm.commandline import excess, pair

Place = str | os.PathLike[str]

_ONLY_WHEN_NEW = ("out", "init_from", "init_memory")


@dataclass
class Request:
    env: str | None = None
    out: Place | None = None
    resume: Place | None = None
    env_args: dict[str, Any] = field(default_factory=dict)
    farm: Any = None
    key_file: Place | None = None
    init_from: Place | None = None
    init_memory: bool = False
    allow_mismatch: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, config: Place | None, flags: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> "Request":
        """A flag that is None was not given."""
        flags = {name: value for name, value in flags.items() if value is not None}
        filed = read_config(config) if config else {}
        names = [f.name for f in fields(cls) if f.name != "settings"]
        refuse_unknown([*filed, *settings], [*FIELDS, *names, "env_arg"])
        env_args = _env_args(filed.pop("env_arg", {})) | _env_args(filed.pop("env_args", {}))
        options = {name: _checked(name, filed.pop(name)) for name in names if name in filed}
        # So that the file that began a run can also be given when it resumes, and the reverse.
        for given, rivals in (("resume", _ONLY_WHEN_NEW), ("out", ("resume",))):
            if given in flags:
                options = {name: value for name, value in options.items() if name not in rivals}
        options |= flags | {"env_args": _storable(env_args | dict(flags.get("env_args", {})))}
        return cls(**options, settings=filed | dict(settings))

    @property
    def farm_names(self) -> list[str] | None:
        """As the run stores them."""
        if is_embedded(self.farm):
            return None
        farms = [self.farm] if isinstance(self.farm, str | os.PathLike) else self.farm
        return [os.path.abspath(name) if os.path.isfile(name) else name for name in map(str, farms)]


def _checked(name: str, value: Any) -> Any:
    if name in ("init_memory", "allow_mismatch"):
        wanted, fits = "true or false", isinstance(value, bool)
    else:
        items = value if name == "farm" and isinstance(value, list) else [value]
        wanted, fits = "text in quotes", all(isinstance(i, str) and "\0" not in i for i in items)
    if not fits:
        raise SettingsError(f"In the config, {flag(name)[2:]} must be {wanted}, not {value!r}.")
    return os.path.expanduser(value) if isinstance(value, str) else value


def _env_args(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    try:
        return dict(pair(str(item)) for item in (value if isinstance(value, list) else [value]))
    except argparse.ArgumentTypeError as error:
        raise SettingsError(f"In the config, make env-arg a table, or {error}.") from None


def _storable(args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as they will read back, so that a resumed env is built the same way."""
    if trouble := excess(args):
        raise SettingsError(f"Simplify the table of the env's arguments: {trouble}.")
    try:
        return json.loads(json.dumps(dict(args)))
    except (TypeError, ValueError, RecursionError) as error:
        raise SettingsError(
            f"The env's arguments cannot be stored: {error}. Use numbers, text, lists and dicts."
        ) from None
