"""A folder of whole episodes: `record.json`, and for each a NumPy `.npz`. See docs/formats.md."""

import io
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from competitor import figures, storage
from competitor.errors import CompetitorError
from competitor.policy.pipeline import Pipeline

INDEX = "record.json"
MOST_BYTES = 4 << 30  # of one episode's arrays
WORST = 3  # episodes that are filmed, and that a report shows
FILM_SECONDS = 5  # before their end
_FIX = "Record it again with `competitor evaluate --record`."


@dataclass
class Recording:
    path: Path
    pipeline: Pipeline
    agent: str
    env: str
    frame_rate: float
    observation_names: list[str]
    action_names: list[str]
    score_by: str
    shape: list[str]  # the terms that were summed
    episodes: list[dict[str, Any]] = field(default_factory=list)  # seed, end, figures, film

    @classmethod
    def read(cls, path: Path) -> "Recording":
        with storage.reading(path / INDEX, CompetitorError, _FIX):
            data = storage.read_json(path / INDEX, "record")
            return cls(path, Pipeline.from_data(data.pop("stages")), **data)

    def save(self) -> None:
        if not self.episodes:
            return
        self.episodes.sort(key=lambda episode: episode["seed"])
        plain = {n: value for n, value in vars(self).items() if n not in ("path", "pipeline")}
        storage.write_json(self.path / INDEX, "record", plain | {"stages": self.pipeline.to_data()})

    def file(self, episode: dict[str, Any], suffix: str = "npz") -> Path:
        return self.path / f"episode-{int(episode['seed'])}.{suffix}"

    def add(self, episode: dict[str, Any], arrays: storage.Arrays) -> None:
        write_npz(self.file(episode), arrays)
        self.episodes.append(episode)

    def arrays(self, episode: dict[str, Any]) -> storage.Arrays:
        with storage.reading(file := self.file(episode), CompetitorError, _FIX):
            found = read_npz(file)
            steps, sizes = len(found["rewards"]), self.pipeline
            shapes: dict[str, Any] = dict.fromkeys((*found, "frames", "env_rewards"), (steps,))
            shapes["observations"] = steps + 1, sizes.layout.size
            shapes["decisions"] = steps, sizes.scale.size
            shapes["actions"] = steps, found["actions"].shape[1]
            for name, shape in shapes.items():
                if found[name].shape != shape or found[name].dtype.kind not in "fiu" or not steps:
                    raise storage.Damaged(f"its {name} are not {shape} numbers")
        return found

    def worst(self) -> list[dict[str, Any]]:
        def merit(episode: dict[str, Any]) -> tuple[float, float]:
            own = episode["figures"]
            return figures.score(own, self.score_by) or 0, own[figures.RETURN]

        return sorted(self.episodes, key=merit)[:WORST]


def is_recording(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(os.path.join(path, INDEX))


def refuse_occupied(path: Path) -> None:
    if path.exists() and (not path.is_dir() or os.listdir(path)):
        raise CompetitorError(f"{path} exists and is not an empty folder. Choose another --record.")


def write_npz(path: Path, arrays: dict[str, Any]) -> None:
    np.savez_compressed(data := io.BytesIO(), **arrays)
    storage.replace(path, data.getvalue())


def read_npz(path: Path) -> storage.Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise storage.Damaged(f"it unpacks to over {MOST_BYTES >> 30} GB")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError) as error:
        raise storage.Damaged(error) from None
