"""`--demonstrations`: a new run's memory starts with recorded episodes, or a Minari data set's."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from competitor.errors import CompetitorError, SettingsError
from competitor.memory.replay import Memory
from competitor.rollout import shaping
from competitor.rollout.bout import TERMINAL
from competitor.runs.recording import Recording, is_recording
from competitor.runs.run import Run
from envfarm.envs.actions import Actions, ActionScale, numbers_of, spans
from envfarm.envs.layout import LayoutError


class Shown(NamedTuple):
    observations: np.ndarray  # [steps + 1, values], flat
    actions: np.ndarray  # [steps, numbers], in the env's units
    rewards: np.ndarray  # as the run would have learnt them
    terminated: bool


def demonstrate(memory: Memory, run: Run) -> Iterator[str]:
    """Fills `memory`, and says with what."""
    s, pipeline = run.config.run, run.pipeline
    for source in s.demonstrations:
        path, episodes, steps = Path(run.home, os.path.expanduser(source)), 0, 0
        try:
            for shown in _recorded(path, run) if is_recording(path) else _minari(source, path, run):
                if memory.ring.written + len(shown.observations) > s.memory_size:
                    raise ValueError("It does not fit in the memory. Raise --memory-size.")
                if not all(np.isfinite(part).all() for part in shown):
                    raise ValueError("It holds NaN or infinite numbers. Record it again.")
                sight = pipeline.sight()
                frames: np.ndarray = np.array(
                    [sight.push(one)[-1] for one in shown.observations], pipeline.dtype
                )
                actions = decisions_for(pipeline.scale, shown.actions)
                rewards = shown.rewards.astype(np.float32)
                memory.extend(
                    memory.begin(frames[0]), actions, rewards, frames[1:], shown.terminated
                )
                episodes, steps = episodes + 1, steps + len(rewards)
        except ValueError as error:
            raise SettingsError(f"Cannot learn from the demonstrations {source}. {error}") from None
        yield f"The memory starts with {episodes} episodes of {source}, of {steps} steps in all."


def _recorded(path: Path, run: Run) -> Iterator[Shown]:
    recording, s = Recording.read(path), run.config.run
    theirs = recording.pipeline
    if theirs.layout.names != run.pipeline.layout.names:
        raise ValueError(f"Its observations, of {recording.env}, are others. Use that env.")
    if theirs.skip != run.pipeline.skip:
        raise ValueError(
            f"It holds each action longer or shorter. Add --action-repeat {theirs.skip}."
        )
    ours, summed = ([*map(shaping.parse, terms)] for terms in (s.shape, recording.shape))
    if s.shaper or not {*ours} <= {*summed}:
        raise ValueError(
            "It lacks this run's shaping. Record a run with the same --shape, no shaper."
        )
    terms = [shaping.figure_names(summed)[summed.index(term)] for term in ours]
    for episode in recording.episodes:
        arrays = recording.arrays(episode)
        rewards = arrays["env_rewards"] + sum(arrays.get(name, np.nan) for name in terms)
        observations = arrays["observations"].astype(np.float32)
        yield Shown(observations, arrays["actions"], rewards, episode["end"] in TERMINAL)


def _minari(source: str, path: Path, run: Run) -> Iterator[Shown]:
    home = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    places = path / "data", path, home / source / "data"
    if not (data := next((p for p in places if (p / "metadata.json").is_file()), None)):
        raise ValueError(
            "It is no folder that `competitor evaluate --record` made, and no Minari data set "
            "on this machine. Check the path, or fetch it with `minari download`."
        )
    s = run.config.run
    if s.shape or s.shaper or run.pipeline.skip > 1:
        raise ValueError(
            "It has the env's own reward at each frame. Use --action-repeat 1, no shaping."
        )
    try:
        from minari import MinariDataset
        from minari.dataset.minari_storage import MinariStorage

        # Without these, Minari would import and build whatever env the data set names.
        if (
            not {"observation_space", "action_space"}
            <= MinariStorage.read_raw_metadata(data).keys()
        ):
            raise ValueError("It does not state its spaces. Save it with a newer Minari.")
        for episode in MinariDataset(data).iterate_episodes():
            if steps := len(episode.rewards):
                flat = map(run.pipeline.layout.flatten, _each(episode.observations, steps + 1))
                actions = np.array([*map(numbers_of, _each(episode.actions, steps))])
                yield Shown(np.array([*flat]), actions, episode.rewards, episode.terminations[-1])
    except ImportError:
        raise CompetitorError(
            'A Minari data set needs a package: pip install "minari[hdf5]"'
        ) from None
    except LayoutError as error:
        raise ValueError(f"{error} Use the env that it was made on.") from None
    except (OSError, NotImplementedError, LookupError, TypeError, AssertionError) as error:
        raise ValueError(f"Minari cannot read it ({error!r:.200}). Fetch it again.") from None


def _each(columns: Any, count: int) -> list[Any]:
    """Minari keeps an array of all steps for each part of a value."""
    if isinstance(columns, Mapping):
        parts = _each(tuple(columns.values()), count)
        return [dict(zip(columns, values, strict=True)) for values in parts]
    if isinstance(columns, tuple):
        return list(zip(*(_each(part, count) for part in columns), strict=True))
    return [columns[step] for step in range(count)]


def decisions_for(scale: Actions, actions: np.ndarray) -> np.ndarray:
    """The values in [-1, 1] that give these actions, or the nearest that the run may take."""
    misfit = ValueError("Its actions are not those of this env. Use the env that it was made on.")
    if actions.shape[1] != scale.low.size:
        raise misfit
    parts = []
    for piece, _ in spans(scale):
        width = piece.low.size if isinstance(piece, ActionScale) else piece.table.shape[1]
        own, actions = actions[:, :width], actions[:, width:]
        if isinstance(piece, ActionScale):
            low, high = piece.low.ravel(), piece.high.ravel()
            unit = (2 * (own - low) / np.maximum(high - low, 1e-30) - 1).clip(-1, 1)
            if piece.groups is not None:  # the mean of each
                members = piece.spread(np.eye(piece.size))
                unit = unit @ members.T / members.sum(1)
            parts.append(unit)
        elif (chosen := (own[:, None] == piece.table).all(-1)).any(-1).all():
            parts.append(2 * chosen - 1)
        else:
            raise misfit
    return np.concatenate(parts, axis=1, dtype=np.float32)
