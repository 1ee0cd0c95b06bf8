"""Keeps each model's blueprint on disk, so that only its first use loads OpenSim."""

import hashlib
import os
import uuid
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from competitor import storage
from competitor.errors import CompetitorError
from competitor.tasks.osim.twin.blueprint import Blueprint
from competitor.tasks.osim.twin.survey import survey

_KIND = "twin blueprint"


def folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "competitor", "twin")


def blueprint_of(model: Path) -> Blueprint:
    """An entry that is damaged is made again. If none can be written, each use makes its own."""
    path = folder() / f"{model.stem}-{_key(model)}.json"
    with suppress(OSError, ValueError, LookupError, TypeError, CompetitorError):
        return Blueprint(**storage.read_json(path, _KIND))
    blueprint = survey(model)
    # Workers start together. Each writes a file of its own, and the last to finish stays.
    own = path.with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        storage.write_json(own, _KIND, asdict(blueprint), durable=False)
        os.replace(own, path)
    return blueprint


def _key(model: Path) -> str:
    """Changes with the model, and with the code that reads it."""
    digest = hashlib.sha256()
    for file in (model, *sorted(Path(__file__).parent.glob("*.py"))):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:32]
