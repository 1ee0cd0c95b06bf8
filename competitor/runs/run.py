"""A run folder: what is where, who may write to it, and what it says of itself."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.errors import AgentError, RunError
from competitor.memory.symmetry import Symmetry
from competitor.runs.agent import Agent, Task
from competitor.policy.pipeline import Pipeline
from competitor.runs.advice import advise
from competitor.config.settings import Config

MANIFESTS = ("checkpoint.json", "checkpoint/previous.json")  # newest first
PICKS = ("best", "latest", "ensemble")
RESTORE = "Restore it from a copy. The run's .agent files still open on their own."


class Run:
    """Opening one only reads, and is safe while it trains."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.damaged = self.path / "damaged"  # where files that failed their checks are moved
        self.notes: list[str] = []
        file, self._spare = self.path / "run.json", self.path / "checkpoint" / "run.json"
        if not file.exists() and not self._spare.exists():
            raise RunError(
                f"{self.path} is not a run: there is no {file}. Name a folder that "
                "`competitor train --out` made."
            )
        try:
            self._read(file)
        except RunError as error:
            if not (error.damage and self._spare.exists()):
                raise
            self._read(self._spare)
            self.notes.append(f"{error.damage} Took its copy, {self._spare}, which has no edits.")

    def _read(self, file: Path) -> None:
        with storage.reading(file, RunError, RESTORE):
            content = storage.read_json(file, "run")
            self.task = Task(**content["task"])
            self.pipeline = Pipeline.from_data(content["stages"])
            # Version 1 never pruned, and had nothing after `home`.
            self.config = Config.of({"keep_snapshots": None} | content["settings"])
            self.farm: list[str] | None = content["farm"]
            self.home: str = content["home"]  # the working folder that the env's id is relative to
            self.fingerprint: dict[str, dict[str, str]] = content.get("fingerprint", {})
            self.origin: dict[str, Any] | None = content.get("origin")  # of --init-from
            self.launches: list[dict[str, Any]] = content.get("launches", [])
            self.names: list[str] = content.get("names") or self.pipeline.names  # of the features
            self.symmetry = Symmetry(*content["symmetry"]) if content.get("symmetry") else None
            self.stage: int = content.get("stage", 0)  # `task` and `pipeline` are this stage's
            self.current = self.config.at(self.stage)

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def write(
        cls,
        path: Path,
        task: Task,
        pipeline: Pipeline,
        config: Config,
        farm: list[str] | None,
        home: str,
        **more: Any,
    ) -> "Run":
        """Describe a new run, or one that resumes with other settings. Hold its `lock`."""
        content = {
            "task": asdict(task),
            "home": home,
            "farm": farm,
            "settings": config.values(),
            "stages": pipeline.to_data(),
            **more,
        }
        storage.write_json(path / "run.json", "run", content)
        return cls(path)

    def back_up(self) -> None:
        storage.replace(self._spare, (self.path / "run.json").read_bytes())

    def agent_path(self, pick: str | int) -> Path:
        if pick in PICKS:
            return self.path / f"{pick}.agent"
        return self.path / "snapshots" / f"{int(pick)}.agent"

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
            "snapshots": self.snapshots,
        }


def refuse_occupied(path: Path) -> None:
    """A new run never overwrites anything."""
    if (path / "run.json").exists() or (path / MANIFESTS[0]).exists():
        raise RunError(
            f"{path} already holds a run. Carry it on with `competitor train --resume {path}`, "
            "or choose another --out."
        )
    leftovers = {"lock", "run.json" + storage.PARTIAL}  # of a start that was killed
    if path.exists() and (not path.is_dir() or set(os.listdir(path)) - leftovers):
        raise RunError(f"{path} exists and is not an empty folder. Choose another --out.")


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """Be the run's only writer. The system drops the lock of a trainer that dies."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        file = (path / "lock").open("a")
    except OSError as error:
        raise RunError(f"Cannot write to {path}: {error.strerror}. Use another folder.") from None
    with file:
        for _ in range(10):  # `is_locked` holds it too, for an instant
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.05)
        else:
            raise RunError(f"Another process is training {path}. Stop that one first.")
        (path / "live.json").unlink(missing_ok=True)
        yield


def is_locked(path: Path) -> bool:
    try:
        with (path / "lock").open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
