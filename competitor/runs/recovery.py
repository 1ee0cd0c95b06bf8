"""Reads a run's newest checkpoint that is whole. It changes nothing, so the run may be live."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from competitor import storage
from competitor.errors import RunError
from competitor.memory.ring import Ring, Rows
from competitor.runs.run import RESTORE, Run

Manifest = dict[str, Any]


def learner_name(number: int) -> str:
    return f"learner-{number}.safetensors"


def segment_name(start: int, stop: int) -> str:
    return f"memory-{start}-{stop}.safetensors"


def files_of(manifest: Manifest) -> set[str]:
    return {learner_name(manifest["number"]), *(segment_name(*s) for s in manifest["segments"])}


@dataclass
class Recovered:
    manifest: Manifest  # less any segment that could not be read
    arrays: storage.Arrays
    fell_back: bool
    notes: list[str] = field(default_factory=list)  # what was damaged, and what was done


def recover(run: Run, memory: Ring | None) -> Recovered | None:
    """Fill `memory` too. None if the run died before its first checkpoint.

    A checkpoint with a damaged file of its own gives way to the one before. A damaged segment
    that both share is left out, since the learner matters more than those rows.
    """
    manifests, errors = run.manifests()
    newest_is_readable = not errors
    found = None
    for strict in (True, False):
        for place, manifest in enumerate(manifests):
            try:
                if strict and memory and place + 1 < len(manifests):
                    for name in files_of(manifest) - files_of(manifests[place + 1]):
                        _read(run, name)
                arrays = _read(run, learner_name(manifest["number"]))
            except RunError as error:
                if not error.damage:  # it may read another time, so it must not be passed over
                    raise
                errors.append(error)
                continue
            found = Recovered(manifest, arrays, bool(place) or not newest_is_readable)
            break
        if found:
            break
    if not found:
        if errors:
            raise errors[0]
        return None
    if found.fell_back:
        step = found.manifest["summary"]["steps"]
        found.notes.append(
            f"{errors[0].damage} Fell back to the checkpoint before, of step {step}."
        )
    if memory:
        listed = found.manifest["segments"]
        written = found.manifest.get("written", listed[-1][1] if listed else 0)
        found.manifest = found.manifest | {"segments": [], "written": written}
        memory.restore(written, _segments(run, listed, found))
    return found


def _segments(run: Run, listed: list[list[int]], found: Recovered) -> Iterator[tuple[int, Rows]]:
    for start, stop in listed:
        try:
            rows = _read(run, segment_name(start, stop))
        except RunError as error:
            if not error.damage:
                raise
            found.notes.append(f"{error.damage} Carrying on without its {stop - start} frames.")
            continue
        found.manifest["segments"].append([start, stop])
        yield start, rows


def _read(run: Run, name: str) -> storage.Arrays:
    file = run.path / "checkpoint" / name
    with storage.reading(file, RunError, RESTORE):
        return storage.read_arrays(file, name.partition("-")[0])[1]
