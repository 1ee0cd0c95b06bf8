"""A run folder: what is where, and what it says of itself."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.errors import AgentError, RunError
from competitor.runs.advice import advise, another_machine
from competitor.runs.agent import Agent
from competitor.runs.lock import Lock, is_locked
from competitor.runs.record import Record

MANIFESTS = ("checkpoint.json", "checkpoint/previous.json")  # newest first
PICKS = ("best", "latest", "ensemble")
RESTORE = "Restore it from a copy. The run's .agent files still open on their own."
_SPARE = "checkpoint/run.json"


class Run(Record):
    """Opening one only reads, and is safe while it trains. Its trainer gives its `lock`."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, path: str | os.PathLike[str], lock: Lock | None = None) -> None:
        self._path, self._lock = Path(path), lock
        self.notes: list[str] = []
        file, spare = self.path / "run.json", self.path / _SPARE
        if not file.exists() and not spare.exists():
            raise RunError(
                f"{self.path} is not a run: there is no {file}. Name a folder that "
                "`competitor train --out` made."
            )
        try:
            self._read(file)
        except RunError as error:
            if not (error.damage and spare.exists()):
                raise
            self._read(spare)
            self.notes.append(f"{error.damage} Took its copy, {spare}, which has no edits.")

    def _read(self, file: Path) -> None:
        with storage.reading(file, RunError, RESTORE):
            super().__init__(**vars(Record.from_data(storage.read_json(file, "run"))))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._lock.path if self._lock else self._path

    @property
    def folder(self) -> Path:
        """The path to write through."""
        return self._lock.folder if self._lock else self._path

    @property
    def damaged(self) -> Path:
        """Where files that failed their checks are moved."""
        return self.folder / "damaged"

    def back_up(self) -> None:
        storage.replace(self.folder / _SPARE, (self.folder / "run.json").read_bytes())

    def agent_path(self, pick: str | int, to_write: bool = False) -> Path:
        name = f"{pick}.agent" if pick in PICKS else f"snapshots/{int(pick)}.agent"
        return (self.folder if to_write else self.path) / name

    @property
    def snapshots(self) -> list[int]:
        stems = (file.stem for file in self.path.glob("snapshots/*.agent"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    @property
    def default_pick(self) -> str:
        return "best" if self.agent_path("best").exists() else "latest"

    def agent(self, pick: str | int | None = None) -> Agent:
        name = self.default_pick if pick is None else str(pick)
        if (name in PICKS or name.isdecimal()) and self.agent_path(name).exists():
            return Agent.read(self.agent_path(name))
        there = [name for name in PICKS if self.agent_path(name).exists()] + self.snapshots
        choices = f"Pick one of: {', '.join(map(str, there))}." if there else "Train it further."
        raise AgentError(f"{self.path} has no agent {name!r}. {choices}")

    def manifests(self) -> tuple[list[dict[str, Any]], list[RunError]]:
        """Those of the last two checkpoints that can be read, and why a newer one cannot."""
        # Only a run that died before its first checkpoint has none of these.
        if not any((self.path / name).exists() for name in ("latest.agent", *MANIFESTS)):
            return [], []
        found: list[dict[str, Any]] = []
        errors = []
        for file in (self.path / name for name in MANIFESTS):
            try:
                with storage.reading(file, RunError, RESTORE):
                    found.append(storage.read_json(file, "checkpoint"))
            except RunError as error:
                if not error.damage:
                    raise
                errors += [] if found else [error]
        return found, errors

    def manifest(self) -> dict[str, Any] | None:
        """The newest that can be read, or None if the run died before it made its first."""
        found, errors = self.manifests()
        if errors and not found:
            raise errors[0]
        return found[0] if found else None

    def status(self) -> dict[str, Any]:
        """Live counters while it trains; otherwise those that a resume would start from."""
        saved = self.manifest() or {"state": "", "summary": {}}
        summary = saved["summary"]
        state = saved["state"] if saved["state"] not in ("", "running") else "killed"
        if is_locked(self.path):
            state = "running"
            with suppress(OSError, ValueError):
                summary = storage.read_json(self.path / "live.json", "status")
        counts = ("steps", "episodes", "updates", "memory", "faults", "seconds")
        return {
            "run": str(self.path),
            "env": self.task.id,
            "state": state,
            "total_steps": self.config.run.steps,
            **({"stage": self.stage} if self.config.run.stage else {}),
            **dict.fromkeys(counts, 0),
            **summary,
            **dict(
                zip(("limit", "advice"), advise(summary, self.config.run.reproducible), strict=True)
            ),
            "another_machine": another_machine(summary),
            "snapshots": self.snapshots,
        }


def refuse_occupied(path: Path) -> None:
    """A new run never overwrites anything."""
    if (path / "run.json").exists() or (path / MANIFESTS[0]).exists():
        raise RunError(
            f"{path} already holds a run. Carry it on with "
            f"`competitor train --resume {shlex.quote(str(path))}`, or choose another --out."
        )
    leftovers = {"lock", "run.json" + storage.PARTIAL}  # of a start that was killed
    if path.exists() and (not path.is_dir() or set(os.listdir(path)) - leftovers):
        raise RunError(f"{path} exists and is not an empty folder. Choose another --out.")
