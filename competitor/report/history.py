"""What runs have recorded, and which of them differ only by their seed."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from competitor.runs import tables
from competitor.runs.run import Run

# These say where a run went or when it ended, and not how it learnt.
_INCIDENTAL = (
    *("seed", "steps", "target_reward", "time_limit", "checkpoint_seconds", "film"),
    *("keep_snapshots", "validate_interval", "step_timeout"),
    *("recycle_memory", "recycle_steps", "recycle_episodes"),
)
_FROM_CURVES = {
    "train/train_reward": (tables.EPISODES, "real_return"),
    "validate/reward": (tables.VALIDATIONS, "actor"),
    "validate/ACE_reward": (tables.VALIDATIONS, "ensemble"),
}


class History:
    def __init__(self, run: Run) -> None:
        self.run, self.status = run, run.status()
        self.name = str(run.path)
        self.settings: dict[str, Any] = {
            "env": run.task.id,
            **{f"env-arg {key}": value for key, value in run.task.args.items()},
            **({"init_from": run.origin["source"]} if run.origin else {}),
            **run.config.values(),
        }
        self._rows = {name: tables.read(run.path / name) for name in tables.COLUMNS}
        whole = ("fell", "timed out")
        self._rows[tables.EPISODES] = [r for r in self._rows[tables.EPISODES] if r["end"] in whole]
        if not run.launches or run.launches[0].get("step"):
            self._add_from_curves(run.launches[0]["step"] if run.launches else self.status["steps"])

    @property
    def tasks(self) -> set[int]:
        return {row["task"] for row in self._rows[tables.EPISODES] if row.get("task") is not None}

    def curve(self, table: str, x: str, y: str, task: int | None = None) -> np.ndarray:
        """[2, points], in order."""
        rows = (row for row in self._rows[table] if task is None or row.get("task") == task)
        pairs = [(row[x], row[y]) for row in rows if row.get(y) is not None]
        points = np.array(sorted(pairs, key=lambda pair: pair[0]), float).reshape(-1, 2)
        return points[np.isfinite(points).all(1)].T

    def _add_from_curves(self, last_step: int) -> None:
        """Format version 1 had no tables, so its steps are known only to TensorBoard."""
        passed = 0.0
        for file in sorted(self.run.path.glob("tensorboard/*tfevents*")):
            before, began = passed, None
            for event in _events(file):
                began = began or event.wall_time
                passed = before + event.wall_time - began
                for value in event.summary.value:
                    if value.tag in _FROM_CURVES and event.step <= last_step:
                        table, column = _FROM_CURVES[value.tag]
                        row = {"steps": event.step, "seconds": passed, column: value.simple_value}
                        self._rows[table].append(row)


def _events(file: Path) -> Iterator[Any]:
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    data, place = file.read_bytes(), 0
    while place + 12 < len(data):  # each record: a length, a checksum, an event, a checksum
        [size] = struct.unpack_from("<Q", data, place)
        try:
            yield Event.FromString(data[place + 12 : place + 12 + size])
        except DecodeError:
            return
        place += size + 16


@dataclass
class Group:
    label: str
    histories: list[History]


def differing(histories: list[History]) -> list[str]:
    """The names of the settings that are not the same in all."""
    names = dict.fromkeys(name for history in histories for name in history.settings)
    return [n for n in names if len({json.dumps(h.settings.get(n)) for h in histories}) > 1]


def grouped(histories: list[History]) -> list[Group]:
    names = [name for name in differing(histories) if name not in _INCIDENTAL]
    groups: dict[str, list[History]] = {}
    for history in histories:
        groups.setdefault(json.dumps([history.settings.get(n) for n in names]), []).append(history)
    return [
        Group(same[0].name + (f" and {len(same) - 1} more" if len(same) > 1 else ""), same)
        for same in groups.values()
    ]
