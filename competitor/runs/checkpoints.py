"""Writes checkpoints. New files come first, and then the manifest that names them is replaced."""

from typing import Any

from competitor import storage
from competitor.memory.ring import Ring
from competitor.runs.recovery import Manifest, files_of, learner_name, recover, segment_name
from competitor.runs.run import MANIFESTS, Run

SEGMENT_BYTES = 16 << 20  # bounds the copy that a save makes, and the time that it takes


class Checkpoints:
    """Memory is stored as immutable segments, so a save costs only the rows that are new.

    The newest two checkpoints are kept.
    """

    def __init__(self, run: Run, memory: Ring) -> None:
        self.notes: list[str] = []  # on damage that `load` found
        self.kept: list[Manifest] = []  # newest first
        self._run = run
        self._folder = run.folder / "checkpoint"
        self._memory = memory
        self._segments: list[list[int]] = []  # the first row of each, and the one after its last
        self._stored = 0  # rows
        self._stride = max(SEGMENT_BYTES // memory.row_bytes, 1)

    def spill(self) -> None:
        """Write a full segment ahead of the next save, if there is one, so no save takes long."""
        if self._memory.written - max(self._stored, self._memory.oldest) >= self._stride:
            self._write_segment()

    def save(self, content: dict[str, Any], arrays: storage.Arrays) -> None:
        while self._stored < self._memory.written > self._memory.oldest:
            self._write_segment()
        self._segments = [segment for segment in self._segments if segment[1] > self._memory.oldest]
        number = self.kept[0]["number"] + 1 if self.kept else 1
        storage.write_arrays(self._folder / learner_name(number), "learner", {}, arrays)
        files = {"number": number, "segments": list(self._segments), "written": self._stored}
        kept = [files | content, *self.kept[:1]]
        for name, manifest in reversed(list(zip(MANIFESTS, kept, strict=False))):
            storage.write_json(self._run.folder / name, "checkpoint", manifest)
        self.kept = kept
        for name in self._files() - set().union(*map(files_of, kept)):
            (self._folder / name).unlink()

    def mark(self, state: str) -> None:
        """Record how the run ended, and keep the last checkpoint as it is."""
        if self.kept:
            marked = self.kept[0] | {"state": state}
            storage.write_json(self._run.folder / MANIFESTS[0], "checkpoint", marked)

    def load(self) -> tuple[dict[str, Any], storage.Arrays] | None:
        """Fill the memory, and return what `save` was given. Damaged files are set aside."""
        if (found := recover(self._run, self._memory)) is None:
            return None
        self.kept, self.notes = [found.manifest], found.notes
        self._segments, self._stored = list(found.manifest["segments"]), found.manifest["written"]
        if found.notes:
            unused = [self._folder / name for name in self._files() - files_of(found.manifest)]
            for file in [self._run.folder / MANIFESTS[0]] * found.fell_back + unused:
                storage.set_aside(file, self._run.damaged)
        return found.manifest, found.arrays

    def _write_segment(self) -> None:
        start = max(self._stored, self._memory.oldest)
        stop = min(start + self._stride, self._memory.written)
        rows = self._memory.rows(start, stop)
        storage.write_arrays(self._folder / segment_name(start, stop), "memory", {}, rows)
        self._segments.append([start, stop])
        self._stored = stop

    def _files(self) -> set[str]:
        return {
            file.name for kind in ("learner", "memory") for file in self._folder.glob(f"{kind}-*")
        }
