"""What runs have recorded, and which of them differ only by their seed."""

import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from competitor.experiments import survey
from competitor.figures import KINDS, RATING, RETURN
from competitor.rollout.bout import WHOLE
from competitor.runs import tables
from competitor.runs.run import Run

# Beside those, these say only when a run ended, so its curve still belongs with the others'.
_INCIDENTAL = (*survey.INCIDENTAL, "steps", "target_reward", "time_limit", "validate_interval")
_DRAWN = {
    tables.EPISODES: ("steps", "seconds", "real_return", "length", "task"),
    tables.VALIDATIONS: (
        *tables.COLUMNS[tables.VALIDATIONS][1:],
        "success",
        "fell",
        RETURN,
        RATING,
    ),
}
_FROM_CURVES = {
    "train/train_reward": (tables.EPISODES, "real_return"),
    "validate/reward": (tables.VALIDATIONS, "actor"),
    "validate/ACE_reward": (tables.VALIDATIONS, "ensemble"),
}


class History:
    def __init__(self, run: Run) -> None:
        self.run, self.status = run, run.status()
        self.name = str(run.path)
        self.settings = survey.settings_of(run)
        # Column by column, since a run may have millions of episodes. NaN stands for no value.
        self._columns = {
            table: {name: array("d") for name in names} for table, names in _DRAWN.items()
        }
        wanted = (*_DRAWN[tables.EPISODES], "end")
        for row in tables.rows(run.path / tables.EPISODES, wanted):
            if row["end"] in WHOLE:
                self._add(tables.EPISODES, row)
        validations = list(tables.rows(run.path / tables.VALIDATIONS))
        self.figures = [name for name in next(iter(validations), ()) if name.startswith(KINDS)]
        self._columns[tables.VALIDATIONS] |= {name: array("d") for name in self.figures}
        for row in validations:
            self._add(tables.VALIDATIONS, row)
        self.checks = tables.read(run.path / tables.CHECKS)
        self.games = tables.read(run.path / tables.GAMES)
        if not run.launches or run.launches[0].get("step"):
            self._add_from_curves(run.launches[0]["step"] if run.launches else self.status["steps"])

    @property
    def tasks(self) -> set[int]:
        tasks = np.asarray(self._columns[tables.EPISODES]["task"])
        return set(np.unique(tasks[np.isfinite(tasks)]).astype(int).tolist())

    def curve(self, table: str, x: str, y: str, task: int | None = None) -> np.ndarray:
        """[2, points], in order."""
        columns = self._columns[table]
        points = np.array([columns[x], columns[y]]) if y in columns else np.empty((2, 0))
        wanted = np.isfinite(points).all(0)
        if task is not None:
            wanted &= np.asarray(columns["task"]) == task
        points = points[:, wanted]
        return points[:, np.argsort(points[0], kind="stable")]

    def _add(self, table: str, row: dict[str, Any]) -> None:
        for name, column in self._columns[table].items():
            column.append(np.nan if (value := row.get(name)) is None else value)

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
                        self._add(table, row)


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


def grouped(histories: list[History]) -> list[Group]:
    places = survey.alike([history.settings for history in histories], _INCIDENTAL)
    groups = [[histories[place] for place in group] for group in places]
    labels = survey.labels([[history.run.path for history in group] for group in groups])
    return [Group(*pair) for pair in zip(labels, groups, strict=True)]
