"""The env that an agent was trained on."""

from dataclasses import dataclass, field
from typing import Any

from competitor.tagged import tagged, untagged
from envfarm.envs.ids import WRAPPERS


@dataclass(frozen=True)
class Task:
    id: str
    args: dict[str, Any] = field(default_factory=dict)  # any wrappers are among them
    frame_limit: int | None = None  # where we cut episodes, if the env does not first

    @property
    def wrappers(self) -> list[str]:
        return self.args.get(WRAPPERS, [])

    @property
    def own_args(self) -> dict[str, Any]:
        """Without the wrappers, and in a form that compares."""
        return tagged({key: value for key, value in self.args.items() if key != WRAPPERS})

    def to_data(self) -> dict[str, Any]:
        return {"id": self.id, "args": tagged(self.args), "frame_limit": self.frame_limit}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Task":
        return cls(data["id"], untagged(data["args"]), data["frame_limit"])
