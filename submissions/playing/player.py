"""An exported file, run in a process that has the standard library and NumPy and nothing of ours.

For a graph it has onnxruntime too. This imitates a grader's machine; it is not a security sandbox.
"""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from envfarm import children
from envfarm.envs.layout import Layout
from submissions.defaults import FORMS
from submissions.errors import ExportError, require

LOAD_SECONDS = 60.0
ANSWER_SECONDS = 60.0

_SCRIPT = Path(__file__).with_name("isolated.py")
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "LANG", "TMPDIR")  # and so no token is
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Player:
    """`layout` flattens observations for a graph; policy.py gets them raw."""

    def __init__(
        self, folder: Path, form: str, layout: Layout, patience: float = ANSWER_SECONDS
    ) -> None:
        packages = ["numpy", *["onnxruntime"] * (form == "onnx")]
        require(f"Playing {FORMS[form]}", *packages)
        self.name = FORMS[form]
        self.seconds: list[float] = []  # for each action, as timed in that process
        self._layout = layout if form == "onnx" else None
        self._patience = patience
        ours, theirs = socket.socketpair()
        self._channel = children.Channel(ours)
        with theirs:
            # -I and -S leave only the standard library on the path; -B leaves the folder as it is.
            python = [sys.executable, "-I", "-S", "-B", str(_SCRIPT), children.__file__]
            self._process = subprocess.Popen(
                [*python, str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a policy prints must not end up in our JSON
                pass_fds=[theirs.fileno()],
                cwd=folder,
                env={k: v for k, v in os.environ.items() if k in _PASSED_ON} | _ONE_THREAD,
                process_group=0,
            )
        try:
            places = {package: _place(package) for package in packages}
            self._call(LOAD_SECONDS, "load", str((folder / self.name).absolute()), places)
        except BaseException:
            self.close()
            raise

    def reset(self) -> None:
        self._call(ANSWER_SECONDS, "reset")

    def act(self, observation: Any) -> Any:
        """As plain numbers, in lists and dicts."""
        seen = self._layout.flatten(observation) if self._layout else observation
        action, seconds = self._call(self._patience, "act", seen)
        self.seconds.append(seconds)
        return action

    def _call(self, patience: float, method: str, *arguments: Any) -> Any:
        try:
            self._channel.send(json.dumps([method, _tagged(arguments)]).encode(), patience)
            error, result = json.loads(self._channel.receive(patience))
        except TimeoutError:
            raise ExportError(
                f"{self.name} did not {method} within {patience:g} s, and would fail a grader."
            ) from None
        except EOFError:
            error = "its process died"
        if error:
            raise ExportError(f"{self.name} failed to {method}: {error}. Export the agent again.")
        return result

    def close(self) -> None:
        self._channel.socket.close()
        children.kill(self._process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _place(package: str) -> str:
    spec = find_spec(package)
    return str(Path(str(spec and spec.origin)).parents[1])


def _tagged(value: Any) -> Any:
    """As JSON that keeps arrays, and keys that are numbers. `isolated.py` undoes it."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return {"dtype": value.dtype.str, "values": value.tolist()}
    if isinstance(value, Mapping):
        return {"items": _tagged(list(value.items()))}
    if isinstance(value, list | tuple):
        return [_tagged(item) for item in value]
    return value if isinstance(value, str | int | float | None) else repr(value)
