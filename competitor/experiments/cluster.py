"""A pool on a Ray cluster. Each run's folder travels to a node and back, as a zip."""

import io
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from competitor.errors import CompetitorError
from competitor.experiments.errand import Errand, Failure, carry_out
from competitor.experiments.pool import Finished, share
from envfarm.launch.cluster import connected, ray


class RayPool:
    def __init__(self, options: Mapping[str, Any], runs: int, home: str) -> None:
        if not (cores := int(ray.cluster_resources().get("CPU", 0))):
            raise CompetitorError("The Ray cluster has no CPU. Check `ray status`.")
        self.size, workers = share(options, cores, runs)
        largest = max(int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
        each = min(cores // self.size, largest)
        self._workers, self._home = workers or each, home
        self._task: Any = ray.remote(num_cpus=each)(_visit)
        self._busy: dict[Any, Errand] = {}

    def submit(self, errand: Errand) -> None:
        packed = _pack(Path(errand.path)) if errand.begun else None
        self._busy[self._task.remote(errand, packed, self._workers, self._home)] = errand

    def finished(self, seconds: float) -> Finished:
        found: Finished = []
        if not self._busy:
            time.sleep(seconds)
        for reference in ray.wait(list(self._busy), timeout=seconds)[0] if self._busy else ():
            errand, (failure, packed) = self._busy.pop(reference), ray.get(reference)
            if packed:
                _unpack(packed, Path(errand.path))
            found.append((errand, failure))
        return found


@contextmanager
def ray_pool(cluster: str, options: Mapping[str, Any], runs: int, home: str) -> Iterator[RayPool]:
    with connected(cluster):
        yield RayPool(options, runs, home)


def _visit(
    errand: Errand, packed: bytes | None, workers: int, home: str
) -> tuple[Failure | None, bytes | None]:
    with tempfile.TemporaryDirectory() as folder, chdir(home if os.path.isdir(home) else folder):
        path = Path(folder, Path(errand.path).name)
        if packed:
            _unpack(packed, path)
        failure = carry_out(here := errand._replace(path=str(path)), workers)
        return failure, _pack(path) if here.begun else None


def _pack(path: Path) -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for file in path.rglob("*"):
            archive.write(file, file.relative_to(path))
    return data.getvalue()


def _unpack(packed: bytes, path: Path) -> None:
    """Whenever we die, `path` is a whole run or none."""
    new, old = (path.with_name(f".{path.name}.{state}") for state in ("new", "old"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(packed)).extractall(new)
    if path.exists():
        path.rename(old)
    new.rename(path)
    shutil.rmtree(old, ignore_errors=True)
