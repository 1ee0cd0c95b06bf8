"""The user's own env code, as `--sync` copies it to each machine."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from envfarm.envs import ids
from envfarm.errors import EnvfarmError

MAX_BYTES = 200 << 20
MAX_FILES = 20_000
_MARKS = ("pyvenv.cfg", "run.json", "conda-meta")  # of folders that are not code


@dataclass(frozen=True)
class Code:
    name: str = ""  # of the folder, which matters if it is a package
    files: dict[str, tuple[bytes, bool]] = field(default_factory=dict)  # and whether each runs

    @classmethod
    def read(cls, folder: Path, key: bytes) -> "Code":
        """Leaves out what is hidden, environments, runs, and any file that is the key."""
        if not folder.is_dir():
            raise EnvfarmError(f"--sync needs a folder, and {folder} is not one.")
        files: dict[str, tuple[bytes, bool]] = {}
        size = 0
        for root, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if _is_code(Path(root, name)))
            for path in (Path(root, name) for name in sorted(names) if name[0] != "."):
                if path.is_file():
                    size += path.stat().st_size
                    if size > MAX_BYTES or len(files) == MAX_FILES:
                        raise EnvfarmError(
                            f"{folder} holds over {MAX_BYTES >> 20} MB or {MAX_FILES} files. "
                            "Give --sync a folder with only the env's code."
                        )
                    if key not in (data := path.read_bytes()):
                        files[path.relative_to(folder).as_posix()] = data, os.access(path, os.X_OK)
        return cls(folder.resolve().name or "code", files)

    def write(self, parent: Path) -> Path:
        """Make `parent` hold this folder and nothing else. Returns the folder."""
        for name in (self.name, *self.files):
            if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts:
                raise EnvfarmError(f"{name!r} lies outside the folder to copy.")
        shutil.rmtree(parent, ignore_errors=True)
        (folder := parent / self.name).mkdir(parents=True)
        for name, (data, runs) in self.files.items():
            (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
            file.chmod(0o700 if runs else 0o600)
        return folder


def within(folder: Path, env_id: str) -> str:
    """The id, as it reads from the copy of `folder`."""
    source, name = ids.split(env_id)
    file = Path(source).absolute().parent.resolve() / Path(source).name
    if source.endswith(".py") and file.is_file() and file.is_relative_to(folder.resolve()):
        return f"{file.relative_to(folder.resolve())}:{name}"
    return env_id


def _is_code(folder: Path) -> bool:
    hidden = folder.name.startswith((".", "__pycache__"))
    return not hidden and not any((folder / mark).exists() for mark in _MARKS)
