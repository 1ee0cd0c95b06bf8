"""Writes an export: builds its files, checks them in a scratch folder, then puts them in place."""

import os
import sys
from collections.abc import Callable, Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from competitor import storage, zoo
from competitor.errors import CompetitorError, SettingsError
from competitor.policy.pipeline import Pipeline
from competitor.runs.agent import Agent
from competitor.runs.choice import Choice, choose
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile
from submissions.defaults import CHECK_EPISODES, FORMS
from submissions.errors import ExportError, require
from submissions.exporting import manifest, source
from submissions.exporting.check import check
from submissions.exporting.interface import WEIGHTS
from submissions.playing.venue import Venue, seed_range

_DOCKERFILE = "Dockerfile"


def export(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str = "all",
    overwrite: bool = False,
    episodes: int = CHECK_EPISODES,
    seed: int = 0,
    pick: str | int | None = None,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    player: str | None = None,
    action_repeat: int | None = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    allow_mismatch: bool = False,
    say: Callable[[str], None] = lambda line: None,
) -> dict[str, Any]:
    """Export a run's agent, or an agent file, to the folder `out`. Returns the manifest.

    `format` is `python`, `onnx`, or `all`, which leaves out the graph if it cannot be made.
    """
    if format not in ("all", *FORMS):
        raise SettingsError(f"--format must be all or {' or '.join(FORMS)}, not {format!r}.")
    seeds = seed_range(seed, episodes)
    _refuse_occupied(Path(out), overwrite)
    choice = choose(source, pick, env, env_args, wrappers, player)
    choice = choice._replace(agent=repeating(choice.agent, action_repeat))
    forms, left_out = list(FORMS) if format == "all" else [format], {}
    if "onnx" in forms:
        try:
            require_graph(choice.agent.pipeline)
        except CompetitorError as error:
            if format == "onnx":
                raise
            forms.remove("onnx")
            left_out[FORMS["onnx"]] = str(error)
    with Venue.of(choice, farm, key_file, allow_mismatch) as venue:
        files, content = build(choice, zoo.locate(source), forms, venue, seeds, say)
    if names := content["wrappers"]:
        left_out[", ".join(names)] = (
            "An export holds no wrapper's code. The grader must send observations as they come "
            f"out of that, with {choice.agent.pipeline.layout.size} values, and take actions as "
            "they go into it."
        )
    content["left_out"] = left_out
    _refuse_occupied(Path(out), overwrite)  # again, since the check can take minutes
    write(Path(out), files, content)
    return content


def repeating(agent: Agent, frames: int | None) -> Agent:
    """The agent with another frame skip, if one is given."""
    return agent.repeating(frames)


def require_graph(pipeline: Pipeline) -> None:
    """Raises unless an ONNX graph can be made of an agent with this pipeline."""
    state = [f"sees a window of {pipeline.window} observations"] * (pipeline.window > 1)
    features, pixels = pipeline.features, pipeline.pixels
    if (features and len(features.changes)) or (pixels and pixels.differences):
        state.append("sees differences between observations")
    only_a_skip = not state
    state += [f"holds each action for {pipeline.skip} frames"] * (pipeline.skip > 1)
    if state:
        other_fix = ", or give --action-repeat 1 to decide at every frame" * only_a_skip
        raise ExportError(
            f"The agent {' and '.join(state)}, but an ONNX graph keeps no state between steps. "
            f"Train with --stateless{other_fix}."
        )
    require("An ONNX export", "onnx", "onnxruntime")


def build(
    choice: Choice,
    origin: Path,
    forms: Collection[str],
    venue: Venue,
    seeds: range,
    say: Callable[[str], None] = lambda line: None,
) -> tuple[dict[str, bytes], dict[str, Any]]:
    """The checked files by name, and their manifest."""
    files = {}
    if "onnx" in forms:
        from submissions.exporting import graph  # needs the optional extra

        files[FORMS["onnx"]] = graph.model(choice.agent)
    if "python" in forms:
        files[FORMS["python"]] = source.policy_source().encode()
        files[WEIGHTS] = source.weights(choice.agent)
    with TemporaryDirectory() as scratch:
        for name, data in files.items():
            Path(scratch, name).write_bytes(data)
        checked = check(choice.agent, Path(scratch), forms, venue, seeds, say)
    files[_DOCKERFILE] = _dockerfile(files).encode()
    return files, {"check": checked} | manifest.describe(choice, origin, files, venue.env)


def write(folder: Path, files: Mapping[str, bytes], content: dict[str, Any]) -> None:
    """The manifest goes last, so that its checksums give away a write that was cut short."""
    try:
        for name, data in files.items():
            storage.replace(folder / name, data)
        for stale in {*FORMS.values(), WEIGHTS} - set(files):  # or a grader might run an old agent
            (folder / stale).unlink(missing_ok=True)
        manifest.write(folder, content)
    except OSError as error:
        raise ExportError(f"Cannot write to {folder}: {error.strerror}. Use another.") from None


def _dockerfile(names: Collection[str]) -> str:
    """MyoChallenge's layout, with the versions that the check ran on."""
    packages = ["numpy", *["onnxruntime"] * (FORMS["onnx"] in names)]
    return (
        f"FROM python:{sys.version_info.major}.{sys.version_info.minor}-slim\n"
        f"RUN pip install --no-cache-dir {' '.join(f'{p}=={version(p)}' for p in packages)}\n"
        "WORKDIR /policy\n"
        f"COPY {' '.join(names)} /policy/\n"
    )


def _refuse_occupied(folder: Path, overwrite: bool) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if manifest.read(folder) is None:
        raise ExportError(f"{folder} exists and is not an empty folder. Choose another --out.")
    if not overwrite:
        raise ExportError(f"{folder} holds an export. Add --overwrite, or choose another --out.")
