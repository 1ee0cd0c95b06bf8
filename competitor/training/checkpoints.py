"""Checkpoints. New files are written first, and then the manifest that names them is replaced."""

from collections.abc import Iterator
from typing import Any

from competitor import storage
from competitor.errors import RunError
from competitor.memory.ring import Ring, Rows
from competitor.training.run import RESTORE, Run

SEGMENT_BYTES = 32 << 20  # bounds the copy that a save makes


class Checkpoints:
    """Memory is stored as immutable segments, so a save costs only the rows that are new."""

    def __init__(self, run: Run, memory: Ring) -> None:
        self._run = run
        self._folder = run.path / "checkpoint"
        self._memory = memory
        self._segments: list[list[int]] = []  # the first row of each, and the one after its last
        self._number = 0

    def save(self, content: dict[str, Any], arrays: storage.Arrays) -> None:
        memory = self._memory
        segments = [segment for segment in self._segments if segment[1] > memory.oldest]
        stride = max(SEGMENT_BYTES // memory.row_bytes, 1)
        for start in range(segments[-1][1] if segments else memory.oldest, memory.written, stride):
            stop = min(start + stride, memory.written)
            rows = memory.rows(start, stop)
            storage.write_arrays(self._folder / _segment_name(start, stop), "memory", {}, rows)
            segments.append([start, stop])
        self._number += 1
        storage.write_arrays(self._folder / self._learner_name, "learner", {}, arrays)
        self._publish({"number": self._number, "segments": segments, **content})
        self._segments = segments
        named = {self._learner_name, *(_segment_name(*segment) for segment in segments)}
        for pattern in ("learner-*", "memory-*"):
            for file in self._folder.glob(pattern):
                if file.name not in named:
                    file.unlink()

    def mark(self, state: str) -> None:
        """Record how the run ended, and keep the last checkpoint as it is."""
        if manifest := self._run.manifest():
            self._publish(manifest | {"state": state})

    def _publish(self, manifest: dict[str, Any]) -> None:
        storage.write_json(self._run.path / "checkpoint.json", "checkpoint", manifest)

    def load(self) -> tuple[dict[str, Any], storage.Arrays] | None:
        """Fill the memory, and return what `save` was given."""
        if (manifest := self._run.manifest()) is None:
            return None
        self._number, self._segments = manifest["number"], manifest["segments"]
        self._memory.restore(self._segments[-1][1] if self._segments else 0, self._read_segments())
        return manifest, self._read(self._learner_name, "learner")

    @property
    def _learner_name(self) -> str:
        return f"learner-{self._number}.safetensors"

    def _read_segments(self) -> Iterator[tuple[int, Rows]]:
        for start, stop in self._segments:
            yield start, self._read(_segment_name(start, stop), "memory")

    def _read(self, name: str, kind: str) -> storage.Arrays:
        with storage.reading(self._folder / name, RunError, RESTORE):
            return storage.read_arrays(self._folder / name, kind)[1]


def _segment_name(start: int, stop: int) -> str:
    return f"memory-{start}-{stop}.safetensors"
