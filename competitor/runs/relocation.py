"""Finds a run's own code, when the run has been moved or copied along with it."""

import os
from dataclasses import replace
from pathlib import Path

from competitor.policy.task import Task
from competitor.runs.record import Record
from envfarm.envs import ids


def relocated(record: Record, path: Path) -> tuple[Task, str, list[str]]:
    """The task of the run at `path`, the working folder that it needs, and notes on any choice."""
    task, home, notes = record.task, record.home, []
    codes = [task.id, *task.wrappers]
    files = {code: Path(home, file) for code in codes if (file := _file(code, home))}
    for was, now in _moves(record, path.resolve()):
        copies = {code: _carried(file, was, now) for code, file in files.items()}
        copies = {code: copy.resolve() for code, copy in copies.items() if copy.exists()}
        if copies := {code: c for code, c in copies.items() if c != files[code].resolve()}:
            pairs = {(copy, files[code]) for code, copy in copies.items() if files[code].exists()}
            notes = [f"Using {a}, which came with this copy of the run, not {b}." for a, b in pairs]
            files, home = files | copies, str(_carried(home, was, now))
            break
    home = home if os.path.isdir(home) else os.getcwd()
    first, *wrappers = (_found(code, files.get(code), home) for code in codes)
    args = task.args | ({ids.WRAPPERS: wrappers} if wrappers else {})
    return replace(task, id=first, args=args), home, notes


def _file(code: str, home: str) -> str | None:
    """The file or folder that holds it, if it is not installed."""
    source = ids.split(code)[0]
    if source.endswith(".py"):
        return source
    top = source.partition(".")[0]
    if not top.isidentifier():
        return None
    return top if Path(home, top).is_dir() else f"{top}.py"


def _moves(record: Record, place: Path) -> list[tuple[str, Path]]:
    """Where a folder was, and where it may be now. Old runs know only their working folder."""
    if record.place:
        return [(record.place, place)]
    if place.is_relative_to(record.home):
        return []
    owner = place.stat().st_uid
    return [(record.home, above) for above in place.parents if above.stat().st_uid == owner]


def _carried(path: str | Path, was: str, now: Path) -> Path:
    return Path(os.path.normpath(now / os.path.relpath(path, was)))


def _found(code: str, file: Path | None, home: str) -> str:
    """A file that is lost is looked for in the working folder. The fingerprint checks it."""
    source, name = ids.split(code)
    if not (file and source.endswith(".py")):
        return code
    for candidate in filter(Path.is_file, (file, Path(source), Path(file.name))):
        same = candidate.resolve() == Path(home, source).resolve()
        return code if same else f"{candidate.resolve()}:{name}"
    return code
