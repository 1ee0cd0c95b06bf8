"""How a setting is declared, once. Its flag, TOML key, help and checks all derive from that."""

import codecs
import dataclasses
import difflib
import math
import os
import re
import reprlib
import tomllib
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any, Self

from competitor.errors import SettingsError
from envfarm.commandline import excess, written_excess

MAX_FILE_BYTES = 1 << 20
MAX_ITEMS = 1000
MAX_COUNT = 2**63 - 1
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_SPAN = (
    r"([0-9]+(?:\.[0-9]+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) ?"
)


def setting(
    default: Any,
    doc: str,
    *,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
    resumable: bool = False,
    read: Callable[[str, Any], Any] | None = None,
    form: str = "N",
) -> Any:
    """Declare a field. Bounds are inclusive; a `resumable` setting may change on resume.

    A value that is no plain number or choice has a `read(flag, value)`, and a `form` for `--help`.
    """
    rules = {"doc": doc, "low": low, "high": high, "choices": choices, "resumable": resumable}
    return dataclasses.field(default=default, metadata=rules | {"read": read, "form": form})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def shown(value: Any) -> str:
    """A value's `repr`, short enough for a message however large it is."""
    if excess(value):
        return "a value of that size"
    return repr(value) if len(repr(value)) <= 80 else f"{reprlib.repr(value):.80}"


@dataclasses.dataclass(frozen=True)
class Settings:
    """A group of settings. Values may be given as text, and are checked on construction."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Build the group from those of `values` that belong to it."""
        return cls(**{name: values[name] for name in cls.names() if name in values})


def refuse_unknown(
    names: Collection[str], known: Collection[str], hint: str = "See `competitor train --help`."
) -> None:
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name[:100], known, n=1)
            fix = f"Did you mean {near[0]!r}?" if near else hint
            raise SettingsError(f"There is no setting {shown(name)}. {fix}")


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a TOML file of settings. Keys take `-` or `_`, in any letter case."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise SettingsError(f"{path} is over 1 MB, too large for a file of settings.")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        table = read_toml(data.decode("utf-16" if wide else "utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise SettingsError(
            f"{path} is not valid TOML for settings: {error}. "
            "Write one `name = value` on each line."
        ) from None
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in values:
            raise SettingsError(f"{path} sets {name!r} twice. Remove one.")
        values[name] = value
    return values


def read_toml(text: str) -> dict[str, Any]:
    """Raises a short ValueError, at once if the text is past a limit of size or nesting."""
    if trouble := written_excess(text):
        raise ValueError(trouble)
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:  # it may quote a key, and ends with the place
        cause = str(error)
        raise ValueError(cause if len(cause) < 200 else f"{cause[:80]}...{cause[-40:]}") from None
    if trouble := excess(table):
        raise ValueError(trouble)
    return table


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind: Any = field.type
    if isinstance(kind, types.UnionType):  # always `something | None`
        if value is None or (isinstance(value, str) and value.lower() == "none"):
            return None
        kind = typing.get_args(kind)[0]
    rules = field.metadata
    name = flag(field.name)
    if rules["read"]:
        return rules["read"](name, value)
    if kind is bool:
        if not isinstance(value, bool):
            raise SettingsError(f"{name} must be true or false, not {shown(value)}.")
        return value
    if kind is str:
        word = "" if excess(value) else str(value).lower()
        if word not in rules["choices"]:
            choices = " or ".join(rules["choices"])
            raise SettingsError(f"{name} must be {choices}, not {shown(value)}.")
        return word
    return number(name, value, kind, rules["low"], rules["high"])


def number(
    name: str, value: Any, kind: type, low: float | None = None, high: float | None = None
) -> Any:
    """`value` as an int or a float within bounds. `1e6` and `1_000_000` are whole numbers."""
    try:
        real = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        real = math.nan
    if not math.isfinite(real) or (kind is int and not real.is_integer()):
        wanted = "a whole number" if kind is int else "a number"
        raise SettingsError(f"{name} must be {wanted}, not {shown(value)}.")
    # A float holds only 53 bits, and a seed may have more.
    result = int(value) if kind is int and re.fullmatch("[0-9]{1,20}", str(value)) else kind(real)
    if kind is int and high is None:
        high = MAX_COUNT
    if low is not None and result < low:
        raise SettingsError(f"{name} must be at least {low}, not {value!s:.80}.")
    if high is not None and result > high:
        raise SettingsError(f"{name} must be at most {high}, not {value!s:.80}.")
    return result


def duration(name: str, value: Any) -> float:
    """Seconds, from a number of them, or from text such as `8h`, `1d12h` or `8:30:00`."""
    words = "" if excess(value) else str(value).strip().lower()[:100]
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9])", words):
        words = "{}h{}m{}s".format(*clock.groups())
    if re.fullmatch(f"(?:{_SPAN})+", words):
        value = sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_SPAN, words))
    try:
        return number(name, value, float, 0.001)
    except SettingsError:
        raise SettingsError(
            f"{name} must be a time such as 8h, 90m, 1d12h or 8:30:00, not {shown(value)}."
        ) from None


def texts(name: str, value: Any) -> tuple[str, ...]:
    """One text or a list of them, each of which may hold several between commas."""
    parts = (part.strip() for line in lines(name, value) for part in line.split(","))
    return tuple(filter(None, parts))


def lines(name: str, value: Any) -> tuple[str, ...]:
    """One text or a list of them, without those that are blank."""
    items = value if isinstance(value, list | tuple) else [value]
    if (
        len(items) > MAX_ITEMS
        or excess(items)
        or not all(type(item) in (str, int, float) for item in items)
    ):
        raise SettingsError(f"{name} must be text, or a list of up to {MAX_ITEMS} texts.")
    return tuple(filter(None, (str(item).strip() for item in items)))


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise SettingsError(f"{name} must be text, not {shown(value)}.")
    return value


def bounds(name: str, value: Any) -> tuple[float, ...]:
    pair = tuple(number(name, part, float) for part in texts(name, value))
    if len(pair) != 2 or pair[0] >= pair[1]:
        raise SettingsError(f"{name} must be LOW,HIGH, such as 0,1, not {shown(value)}.")
    return pair
