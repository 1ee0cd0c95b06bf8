"""Finds the runs in a tree of folders, and how their settings differ."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.config import curriculum
from competitor.config.request import Place
from competitor.errors import CompetitorError, RunError
from competitor.runs.run import Run
from competitor.tagged import tagged

MOST_FOLDERS = 100_000
SWEEP, GROUP = "sweep.json", "group.json"  # which mark such folders

# These change nothing that a run learns, or how it is scored.
INCIDENTAL = (
    *("seed", "env-arg seed", "checkpoint_seconds", "film", "track", "threads", "keep_snapshots"),
    *("check", "check_interval", "check_episodes"),
    *("step_timeout", "recycle_memory", "recycle_steps", "recycle_episodes"),
)

Values = Mapping[str, Any]


def find(places: Place | Sequence[Place]) -> list[Path]:
    """Each run once, however many ways lead to it. Hidden folders are passed over."""
    seen: set[str] = set()

    def within(path: Path, depth: int) -> Iterator[Path]:
        if (real := os.path.realpath(path)) in seen:
            return
        seen.add(real)
        if len(seen) > MOST_FOLDERS or depth > 100:
            raise RunError(f"{path} lies among too many folders. Name the one with the runs.")
        if any(os.path.exists(path / name) for name in ("run.json", "checkpoint/run.json")):
            yield path
        elif os.access(path, os.R_OK | os.X_OK):
            names = [entry.name for entry in os.scandir(path) if entry.is_dir()]
            for name in sorted(names, key=_naturally):
                yield from () if name.startswith(".") else within(path / name, depth + 1)

    paths = [Path(p) for p in ([places] if isinstance(places, str | os.PathLike) else places)]
    for path in paths:
        if not path.is_dir():
            raise RunError(f"There is no folder {path}. Name a run, or a folder that holds runs.")
    return [run for path in paths for run in within(path, 0)]


def _naturally(name: str) -> tuple[str, int, str]:
    return name.rstrip("0123456789"), len(name), name


def settings_of(run: Run) -> dict[str, Any]:
    """With its env, and those of the env's arguments that no stage changes."""
    staged = curriculum.env_args(run.config.run.stage)
    args = tagged({key: value for key, value in run.task.args.items() if key not in staged})
    return {
        "env": run.task.id,
        **{f"env-arg {key}": value for key, value in args.items()},
        **({"init_from": run.origin["source"]} if run.origin else {}),
        **run.config.values(),
        **({"workers": None} if run.farm and _took_a_share(run) else {}),
    }


def _took_a_share(run: Run) -> bool:
    """Of the farms: whether its group, and not its user, chose its workers."""
    with suppress(OSError, ValueError, KeyError):
        return "workers" not in storage.read_json(run.path.parent / GROUP, "group")["options"]
    return False


def differing(each: Sequence[Values], ignored: Collection[str] = ()) -> list[str]:
    """The names of the settings that are not the same in all."""
    names = dict.fromkeys(name for values in each for name in values if name not in ignored)
    return [n for n in names if any(values.get(n) != each[0].get(n) for values in each)]


def alike(each: Sequence[Values], ignored: Collection[str]) -> list[list[int]]:
    """The places of those with the same settings, group by group."""
    names = differing(each, ignored)
    groups: dict[str, list[int]] = {}
    for place, values in enumerate(each):
        key = json.dumps([values.get(name) for name in names], sort_keys=True)
        groups.setdefault(key, []).append(place)
    return list(groups.values())


def labels(groups: list[list[Path]]) -> list[str]:
    """A group's folder, if it has one to itself."""
    found = []
    for paths in groups:
        shared = {path.parent for path in paths}
        alone = not any(p.parent in shared for other in groups if other is not paths for p in other)
        seeds = paths[1:] or paths[0].name.startswith("seed-")
        if len(shared) == 1 and alone and seeds and paths[0].parent.name:
            found.append(os.fspath(paths[0].parent))
        else:
            found.append(f"{paths[0]}" + f" and {len(paths) - 1} more" * (len(paths) > 1))
    return found


def written(values: Values) -> str:
    def one(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return f"{value:.4g}" if isinstance(value, float) else text

    return ", ".join(f"{name}={one(value)}" for name, value in values.items())


def list_runs(places: Place | Sequence[Place]) -> list[dict[str, Any]]:
    """For each run under `places`, how it is doing, and those of its settings that differ."""
    items = [_item(path) for path in find(places)]
    names = differing([i["settings"] for i in items if "error" not in i], ("env", "seed"))
    for item in items:
        item["settings"] = {n: item["settings"][n] for n in names if n in item["settings"]}
    return items


def _item(path: Path) -> dict[str, Any]:
    item: dict[str, Any] = {"path": str(path)}
    try:
        status = (run := Run(path)).status()
    except CompetitorError as error:
        item |= dict.fromkeys(("env", "seed", "steps", "seconds", "score"))
        return item | {"state": "unreadable", "error": str(error), "settings": {}}
    item |= {"seed": run.config.run.seed, "score": status.get("best_score")}
    item |= {name: status[name] for name in ("env", "state", "steps", "seconds")}
    return item | {"settings": settings_of(run)}
