"""Builds the features stage from `--keep`, `--drop`, `--relative` and the like."""

import re
from collections.abc import Iterable, Sequence

from competitor.config.settings import RunSettings
from competitor.errors import SettingsError
from competitor.policy.features import MAX_LAG, Features
from competitor.rollout.patterns import matching
from competitor.settings import number, shown

_X, _Y = ("x", "[0]"), ("y", "[1]")


def select(names: Sequence[str], s: RunSettings, roles: bool = False) -> Features | None:
    """None if the settings ask for nothing. With `roles`, the last two say which, and stay."""
    if not (s.keep or s.drop or s.relative or s.differences or s.earlier or s.heading):
        return None

    def found(option: str, patterns: Iterable[str]) -> set[int]:
        return {i for pattern in patterns for i in matching(option, pattern, names)}

    flags = {len(names) - 2, len(names) - 1} if roles else set()
    take = sorted((found("--keep", s.keep or ["*"]) - found("--drop", s.drop)) | flags)
    watched = [(0, i) for i in sorted(found("--differences", s.differences))]
    watched += sorted({pair for text in s.earlier for pair in _earlier(text, names)})
    lags, changes = [lag for lag, _ in watched], [i for _, i in watched]
    if not take and not changes:
        raise SettingsError("--keep and --drop leave no feature. Drop fewer.")
    origins = {value: origin for text in s.relative for value, origin in _relative(text, names)}
    labels = [f"{n} - {names[origins[i]]}" if i in origins else n for i, n in enumerate(names)]
    chosen = [labels[i] for i in take]
    chosen += [f"{labels[i]} @{lag}" if lag else f"change of {labels[i]}" for lag, i in watched]
    relative, heading = sorted(origins.items()), _heading(s.heading, names)
    return Features(len(names), chosen, take, relative, changes, heading, lags)


def _earlier(text: str, names: Sequence[str]) -> list[tuple[int, int]]:
    pattern, at, lag = (part.strip() for part in text.rpartition("@"))
    if not at:
        raise SettingsError(f"--earlier takes PATTERN@N, such as obstacle@5, not {shown(text)}.")
    decisions = number("The N of --earlier", lag, int, 1, MAX_LAG)
    return [(decisions, i) for i in matching("--earlier", pattern, names)]


def _heading(patterns: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """As `Features` takes them."""
    if not patterns:
        return []
    quaternion, *vectors = (sorted(matching("--heading", one, names)) for one in patterns)
    if len(quaternion) != 4:
        raise SettingsError(
            f"--heading {patterns[0]!r} names {len(quaternion)} features. The first must be a "
            "quaternion's w, x, y and z, with z upwards."
        )
    w, x, y, z = quaternion
    pairs = [[w, z], [x, y]]
    for pattern, own in zip(patterns[1:], vectors, strict=True):
        xs, ys = ([i for i in own if _axis(names[i]) in axis] for axis in (_X, _Y))
        if not xs or len(xs) != len(ys):
            raise SettingsError(
                f"--heading {pattern!r} names no vector's x and y. Name whole ones."
            )
        pairs += [pair for pair in map(list, zip(xs, ys, strict=True)) if pair not in pairs]
    return pairs


def _relative(text: str, names: Sequence[str]) -> list[tuple[int, int]]:
    """`ORIGIN`, for all beside it, or `PATTERN=ORIGIN`. Like coordinates are subtracted."""
    pattern, _, origin = (part.strip() for part in text.rpartition("="))
    origins = matching("--relative", origin, names)
    by_axis = {_axis(names[i]): i for i in origins}
    if len(by_axis) < len(origins):
        raise SettingsError(
            f"--relative {origin!r} names several bodies. Name one, as in body_pos.pelvis."
        )
    beside = matching("--relative", pattern or origin.rpartition(".")[0] or "*", names)
    pairs = [
        (i, by_axis[_axis(names[i])])
        for i in beside
        if i not in origins and _axis(names[i]) in by_axis
    ]
    if not pairs:
        raise SettingsError(
            f"--relative {text!r} finds nothing with the coordinates of {origin}. "
            "Write PATTERN=ORIGIN, as in misc.mass_center_pos=body_pos.pelvis."
        )
    return pairs


def _axis(name: str) -> str:
    """The last index of `pelvis[1]`, or the letter of `pelvis.y` or `pelvis_y`."""
    return match[0].strip("._") if (match := re.search(r"\[\d+\]$|[._][xyz]$", name)) else ""
