"""What `run.json` holds: all that a run is, apart from what it has learnt."""

from dataclasses import dataclass, field
from typing import Any

from competitor.config import curriculum
from competitor.config.config import Config
from competitor.memory.symmetry import Symmetry
from competitor.policy.pipeline import Pipeline
from competitor.policy.task import Task

_PLAIN = ("farm", "home", "names", "fingerprint", "origin", "launches", "stage", "place")


@dataclass
class Record:
    task: Task
    pipeline: Pipeline
    config: Config
    farm: list[str] | None
    home: str  # the working folder that the env's id is relative to
    names: list[str] = field(default_factory=list)  # of the features
    symmetry: Symmetry | None = None
    fingerprint: dict[str, dict[str, str]] = field(default_factory=dict)
    origin: dict[str, Any] | None = None  # of --init-from
    launches: list[dict[str, Any]] = field(default_factory=list)
    stage: int = 0  # `task` and `pipeline` are this stage's
    place: str | None = None  # where the folder lay when it was last trained

    @property
    def current(self) -> Config:
        return self.config.at(self.stage)

    @property
    def on_last_task(self) -> bool:
        """Whether no later stage changes the task, after which scores would start afresh."""
        return not curriculum.changes_task(self.config.run.stage[self.stage :])

    def to_data(self) -> dict[str, Any]:
        return {
            "task": self.task.to_data(),
            "settings": self.config.values(),
            "stages": self.pipeline.to_data(),
            "symmetry": self.symmetry and list(self.symmetry),
            **{name: getattr(self, name) for name in _PLAIN},
        }

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Record":
        """Version 1 never pruned, and had nothing after `home`. Version 2 had no `place`."""
        pipeline = Pipeline.from_data(data["stages"])
        plain = {name: data[name] for name in _PLAIN if name in data}
        plain["names"] = data.get("names") or pipeline.names
        return Record(
            Task.from_data(data["task"]),
            pipeline,
            Config.stored({"keep_snapshots": None} | data["settings"]),
            symmetry=Symmetry(*data["symmetry"]) if data.get("symmetry") else None,
            **plain,
        )
