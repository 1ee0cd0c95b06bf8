"""What an export says of itself: its source, versions, shapes and checksums."""

import hashlib
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from competitor import storage
from competitor.policy.pipeline import Pipeline
from competitor.policy.task import Task
from competitor.rollout.fit import names_of
from competitor.runs.choice import Choice
from envfarm.client.lease import LeasedEnv
from submissions.defaults import FORMS
from submissions.errors import ExportError
from submissions.journal import now

NAME = "manifest.json"


class Manifest(NamedTuple):
    """The part that a rehearsal reads."""

    task: Task
    pipeline: Pipeline
    validation: float | None
    changed: list[str]  # files that are missing, or no longer match their checksums
    wrappers: list[str]  # that the agent was trained behind, and the export does not carry


def describe(
    choice: Choice, source: Path, files: Mapping[str, bytes], env: LeasedEnv
) -> dict[str, Any]:
    agent, pipeline = choice.agent, choice.agent.pipeline
    packages = ["competitor", "numpy", *["onnx", "onnxruntime"] * (FORMS["onnx"] in files)]
    return {
        "created": now(),
        "source": str(source.resolve()),
        "agent": choice.label,
        "steps": [member.step for member in agent.policy.members],
        "validation": agent.score,
        "task": choice.task.to_data(),
        "wrappers": env.wrappers,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in packages},
        "shapes": {"obs": [pipeline.layout.size], "action": list(pipeline.scale.low.shape)},
        "sha256": {name: checksum(data) for name, data in files.items()},
        "features": [] if pipeline.pixels else names_of(env, pipeline.layout),
        "stages": pipeline.to_data(),
    }


def write(folder: Path, content: dict[str, Any]) -> None:
    storage.write_json(folder / NAME, "export", content)


def read(folder: Path) -> Manifest | None:
    if not (path := folder / NAME).exists():
        return None
    with storage.reading(path, ExportError, "Export the agent again, to a new folder."):
        content = storage.read_json(path, "export")
        changed = [
            name
            for name, expected in content["sha256"].items()
            if not (file := folder / name).is_file() or checksum(file.read_bytes()) != expected
        ]
        pipeline = Pipeline.from_data(content["stages"])
        return Manifest(
            Task.from_data(content["task"]),
            pipeline,
            content["validation"],
            changed,
            content.get("wrappers", []),
        )


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
