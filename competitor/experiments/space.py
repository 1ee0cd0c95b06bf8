"""A sweep's file: a train config, with how long to search and what to vary."""

import json
import math
import random
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, fields
from itertools import product
from typing import Any

from competitor.config.config import OPTIONS, Config
from competitor.config.request import Request, env_args_of
from competitor.config.settings import RunSettings
from competitor.errors import SettingsError
from competitor.learners import registry
from competitor.rollout import shaping
from competitor.settings import Settings, duration, number, refuse_unknown, setting, shown, texts
from competitor.tasks.presets import preset

MOST_FAILURES = 8  # of trials, before any has worked
MOST_VARIED = 50
MOST_CHOICES = 100
_FORMS = "Write a list of choices, or a range such as { low = 0.1, high = 1, log = true }."

Table = dict[str, Any]


@dataclass(frozen=True)
class SweepSettings(Settings):
    trials: int | None = setting(None, "settings to try", low=1, high=10_000)
    time_limit: float | None = setting(None, "for the whole sweep", read=duration)
    seeds: int = setting(2, "runs in a trial", low=1, high=100)
    finalists: int = setting(3, "trials that are run again", low=1, high=100)
    final_seeds: int = setting(4, "fresh runs of each", low=1, high=100)


@dataclass(frozen=True)
class Choice:
    values: dict[Any, Any]  # by what Optuna stores, which is never a list or a table

    def value(self, stored: Any) -> Any:
        return self.values[stored]

    @property
    def examples(self) -> list[Any]:
        return list(self.values)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    step: float | None
    whole: bool
    sign: int = 1  # a logarithmic range of negative numbers is stored as their sizes

    def value(self, stored: Any) -> Any:
        return self.sign * stored

    @property
    def examples(self) -> list[Any]:
        return [self.low, self.high]


class Space:
    def __init__(self, table: Mapping[str, Any]) -> None:
        """`table` is the file's. Whatever no trial could run with is refused here."""
        self.base = {name: value for name, value in table.items() if name not in ("sweep", "out")}
        if "wrapper" in self.base:  # as the flag is spelt
            self.base["wrappers"] = self.base.pop("wrapper")
        own = table.get("sweep")
        own = {_plain(key): value for key, value in own.items()} if isinstance(own, dict) else {}
        if not isinstance(vary := own.pop("vary", None), dict) or not vary:
            raise SettingsError(
                "A sweep needs a table [sweep.vary], with lines such as `discount = [0.9, 0.99]`."
            )
        refuse_unknown(
            own, SweepSettings.names(), f"[sweep] takes {', '.join(SweepSettings.names())}."
        )
        try:
            self.settings = SweepSettings(**own)
        except SettingsError as error:
            raise SettingsError(f"In [sweep], {str(error).removeprefix('--')}") from None
        if not (self.settings.trials or self.settings.time_limit):
            raise SettingsError(
                'Say in [sweep] when it ends: `trials = 20`, or `time-limit = "2h"`.'
            )
        for name in {"seeds", "resume"} & self.base.keys():
            raise SettingsError(f"A sweep takes no `{name}` above [sweep]. Move or remove it.")
        if "env" not in self.base:
            raise SettingsError(
                'A sweep needs its env, as in `env = "Pendulum-v1"`, above [sweep].'
            )
        lines = list(_flattened(vary))
        if len(lines) > MOST_VARIED:
            raise SettingsError(f"A sweep varies at most {MOST_VARIED} settings. Take some out.")
        self.varied: dict[str, Choice | Range] = {}
        for key, spec in lines:
            try:
                if (name := _name(key)) in self.varied:
                    raise SettingsError("It is there twice. Remove one.")
                self.varied[name] = self._read(name, spec)
            except SettingsError as error:
                raise SettingsError(f"In [sweep.vary], {shown(key)}: {error}") from None
        self._check()

    def values(self, params: Mapping[str, Any]) -> Table:
        return {name: self.varied[name].value(stored) for name, stored in params.items()}

    def table(self, params: Mapping[str, Any]) -> Table:
        """The train config of a trial with these of Optuna's parameters."""
        table = deepcopy(self.base)
        for name, value in sorted(self.values(params).items()):
            _put(table, name, value)
        return table

    def grid(self, most: int) -> list[Table]:
        """Every combination, if there are only choices and no more than `most` of those."""
        choices = [one.examples for one in self.varied.values() if isinstance(one, Choice)]
        if len(choices) < len(self.varied) or math.prod(map(len, choices)) > most:
            return []
        every = list(product(*choices))
        if len(every) > MOST_FAILURES:  # so that no one bad value has all the first trials
            random.Random(0).shuffle(every)
        return [dict(zip(self.varied, values, strict=True)) for values in every]

    def _read(self, name: str, spec: Any) -> Choice | Range:
        if isinstance(spec, list) and 0 < len(spec) <= MOST_CHOICES:
            plain = str | int | float
            return Choice(
                {v if isinstance(v, plain) else json.dumps(v, default=str): v for v in spec}
            )
        if isinstance(spec, list) and spec:
            raise SettingsError(f"It has over {MOST_CHOICES} choices. Use a range.")
        spec = {key.lower(): value for key, value in spec.items()} if isinstance(spec, dict) else {}
        log = spec.get("log", False)
        if (
            not {"low", "high"} <= spec.keys() <= {"low", "high", "log", "step"}
            or type(log) is not bool
        ):
            raise SettingsError(_FORMS)
        whole = self._is_whole(name, spec)
        kind = int if whole else float
        low, high = (number(end, spec[end], kind) for end in ("low", "high"))
        step = number("step", spec["step"], kind, 1e-300) if "step" in spec else None
        if low >= high:
            raise SettingsError("Its low must be below its high.")
        if log and (step or low <= 0 <= high):
            raise SettingsError("A range with `log` has no step, and does not reach 0.")
        if log and high < 0:
            return Range(-high, -low, log, step, whole, -1)
        return Range(low, high, log, step, whole)

    def _is_whole(self, name: str, spec: Table) -> bool:
        if name.startswith("env_args."):
            return all(type(spec.get(end, 1)) is int for end in ("low", "high", "step"))
        return not name.startswith("shape.") and name in _whole_settings(self.base)

    def _check(self) -> None:
        """A value may be wrong only beside some of the others' values."""
        rng = random.Random(0)
        for name, one in self.varied.items():
            for stored in one.examples:
                for attempt in range(20, -1, -1):
                    others = {n: rng.choice(other.examples) for n, other in self.varied.items()}
                    try:
                        self._config(self.table(others | {name: stored}))
                        break
                    except SettingsError:
                        if not attempt:
                            raise

    @staticmethod
    def _config(table: Table) -> Config:
        request = Request.of(table, {}, {})
        config = Config.of(request.settings, preset(request.env or ""))
        if not config.run.validate_episodes:
            raise SettingsError("A sweep judges its trials by validation. Raise validate-episodes.")
        for term in config.run.shape:
            shaping.parse(term)
        return config


def _whole_settings(base: Table) -> set[str]:
    algorithms = [*registry.built_in().values()]
    algorithms += [registry.find(str(base["algo"]).lower())] if "algo" in base else []
    kinds: list[Any] = [RunSettings, *(algorithm.settings for algorithm in algorithms)]
    return {f.name for kind in kinds for f in fields(kind) if f.type in (int, int | None)}


def _plain(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _flattened(table: Table, above: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `env-args.g`, without quotes, as a table within a table."""
    for key, spec in table.items():
        inner = isinstance(spec, dict) and any(isinstance(v, dict | list) for v in spec.values())
        yield from _flattened(spec, f"{above}{key}.") if inner else [(above + key, spec)]


def _name(key: str) -> str:
    first, dot, rest = key.partition(".")
    first = {"env_arg": "env_args", "wrapper": "wrappers"}.get(_plain(first), _plain(first))
    if rest and first in ("env_args", "shape"):
        return f"{first}.{rest}"
    if dot or first in {*OPTIONS, "seed", "score_by", "panel"} - {"wrappers", "init_from"}:
        raise SettingsError(
            'That cannot vary. Name a setting, "env-args.KEY", or "shape.TERM" for a weight.'
        )
    return first


def _put(table: Table, name: str, value: Any) -> None:
    first, _, rest = name.partition(".")
    if first == "env_args":
        table[first] = env_args_of(table.pop("env_arg", {})) | env_args_of(table.get(first, {}))
        *above, key = name.split(".")
        for part in above:
            if not isinstance(table := table.setdefault(part, {}), dict):
                raise SettingsError(
                    f"{name} lies within {part}, which is no table. Vary all of it."
                )
        table[key] = value
    elif rest:
        constant = rest.strip().lower() == shaping.CONSTANT
        label = shaping.CONSTANT if constant else shaping.parse(rest).label
        kept = [
            t for t in texts("shape", table.get("shape", [])) if shaping.parse(t).label != label
        ]
        weight = number(f"The weight of {name}", value, float)
        table["shape"] = [*kept, f"{weight}" if constant else f"{weight} * {label}"]
    else:
        table[name] = value
