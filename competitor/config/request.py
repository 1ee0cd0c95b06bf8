"""What `train` was asked to do: its flags, over its config file."""

import argparse
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from competitor import zoo
from competitor.config.config import OPTIONS
from competitor.config.settings import RunSettings
from competitor.errors import SettingsError
from competitor.settings import flag, number, read_config, shown
from competitor.tagged import tagged, untagged
from envfarm.commandline import excess, pair
from envfarm.envs import handed
from envfarm.envs.ids import PLAYER, WRAPPERS, split
from envfarm.limits import MAX_WRAPPERS

Place = str | os.PathLike[str]

_ONLY_WHEN_NEW = ("out", "init_from", "init_memory")
EMBEDDED = "embedded"  # as a farm's name
MOST_SEEDS = 1000


@dataclass
class Request:
    env: str | None = None
    out: Place | None = None
    resume: Place | None = None
    env_args: dict[str, Any] = field(default_factory=dict)
    wrappers: list[str] | None = None
    farm: Any = None
    key_file: Place | None = None
    init_from: Place | None = None
    init_memory: bool = False
    allow_mismatch: bool = False
    seeds: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        config: Place | Mapping[str, Any] | None,
        flags: Mapping[str, Any],
        settings: Mapping[str, Any],
    ) -> "Request":
        """A flag that is None was not given. `config` may have been read already."""
        flags = {name: value for name, value in flags.items() if value is not None}
        if isinstance(config, Mapping):
            filed = dict(config)
        else:
            filed = read_config(zoo.locate(config, zoo.RECIPE)) if config else {}
        if "sweep" in filed:
            raise SettingsError(f"{config} has a table [sweep]. Give it to `competitor sweep`.")
        settings = dict(settings)
        if (seeds := settings.pop("seeds", None)) is not None:
            flags["seeds"] = seeds
        for table, given in ((filed, filed), (settings, flags)):  # as the flag is spelt
            if "wrapper" in table:
                given["wrappers"] = table.pop("wrapper")
        env_args = env_args_of(filed.pop("env_arg", {})) | env_args_of(filed.pop("env_args", {}))
        player = settings.pop("player", filed.pop("player", None))
        env_args |= {} if player is None else {PLAYER: str(player)}
        options = {name: _checked(name, filed.pop(name)) for name in OPTIONS if name in filed}
        # So that the file that began a run can also be given when it resumes, and the reverse.
        for place, rivals in (("resume", _ONLY_WHEN_NEW), ("out", ("resume",))):
            if place in flags:
                options = {name: value for name, value in options.items() if name not in rivals}
        env_args |= dict(flags.get("env_args", {}))
        if trouble := excess(env_args):
            raise SettingsError(f"Simplify the table of the env's arguments: {trouble}.")
        options |= flags | {"env_args": env_args}
        if "seeds" in options:
            options["seeds"] = number("--seeds", options["seeds"], int, 1, MOST_SEEDS)
        if "env" in options:
            options["env"] = handed.id_of(options["env"])
        if (wrappers := options["env_args"].pop(WRAPPERS, options.get("wrappers"))) is not None:
            options["wrappers"] = wrapper_ids(wrappers)
        options["env_args"] = untagged(tagged(options["env_args"]))  # as they will read back
        return cls(**options, settings=filed | settings)

    def options(self) -> dict[str, Any]:
        """As plain data that `train` takes, without the run's place."""
        for code in filter(handed.is_handed, (self.env or "", *(self.wrappers or ()))):
            raise SettingsError(
                f"Several runs need an env that each can build, and {split(code)[1]} exists only "
                "in this program. Put it in a file, and name it as file.py:name."
            )
        paths = {name: getattr(self, name) for name in ("key_file", "init_from")}
        plain = ("env", "env_args", "wrappers", "init_memory", "allow_mismatch")
        options = {name: getattr(self, name) for name in plain}
        options |= {name: path and os.fspath(path) for name, path in paths.items()}
        options["farm"] = self.farm_names or (self.farm and EMBEDDED)
        if shown := self.settings.get("demonstrations"):
            options["demonstrations"] = RunSettings.pick({"demonstrations": shown}).demonstrations
        return self.settings | {name: value for name, value in options.items() if value}

    @property
    def all_env_args(self) -> dict[str, Any]:
        return self.env_args | ({WRAPPERS: self.wrappers} if self.wrappers else {})

    @property
    def farm_names(self) -> list[str] | None:
        """As the run stores them."""
        if is_embedded(self.farm):
            return None
        farms = [self.farm] if isinstance(self.farm, str | os.PathLike) else self.farm
        return [os.path.abspath(name) if os.path.isfile(name) else name for name in map(str, farms)]


def is_embedded(farm: Any) -> bool:
    return not farm or farm in (EMBEDDED, [EMBEDDED])


def wrapper_ids(wrappers: Any) -> list[str]:
    """From one or several, each a name or something to call with the env."""
    several = wrappers if isinstance(wrappers, list | tuple) else [wrappers]
    if len(several) > MAX_WRAPPERS:
        raise SettingsError(
            f"An env takes at most {MAX_WRAPPERS} wrappers. Join some in a function."
        )
    return [handed.id_of(wrapper) for wrapper in several if wrapper != "none"]


def with_wrappers(env_args: Mapping[str, Any] | None, wrappers: Any) -> dict[str, Any]:
    """The env's arguments, with the ids of any wrappers among them."""
    args = dict(env_args or {})
    wrappers = args.get(WRAPPERS) if wrappers is None else wrappers
    return args if wrappers is None else args | {WRAPPERS: wrapper_ids(wrappers)}


def _checked(name: str, value: Any) -> Any:
    if name == "seeds":
        return value
    if name in ("init_memory", "allow_mismatch"):
        wanted, fits = "true or false", isinstance(value, bool)
    else:
        items = value if name in ("farm", "wrappers") and isinstance(value, list) else [value]
        wanted, fits = "text in quotes", all(isinstance(i, str) and "\0" not in i for i in items)
    if not fits:
        raise SettingsError(
            f"In the config, {flag(name)[2:]} must be {wanted}, not {shown(value)}."
        )
    return os.path.expanduser(value) if isinstance(value, str) else value


def env_args_of(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    try:
        return dict(pair(str(item)) for item in (value if isinstance(value, list) else [value]))
    except argparse.ArgumentTypeError as error:
        raise SettingsError(f"In the config, make env-arg a table, or {error}.") from None
