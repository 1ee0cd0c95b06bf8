"""The script that `Player` starts. It can import only the standard library and what it is told."""

import json
import os
import sys
import time
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any


class Allowed:
    """Finds these packages, and not their neighbours."""

    def __init__(self, places: dict[str, str]) -> None:
        self._places = places

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._places[name]]) if name in self._places else None


class Graph:
    """A model with the methods of a `Policy`."""

    def __init__(self, path: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def reset(self) -> None:
        """A graph has no state."""

    def get_action(self, obs: Any) -> Any:
        return self._session.run(["action"], {"obs": obs[None]})[0][0]


class Seat:
    """Each method answers the call of the same name."""

    def load(self, path: str, places: dict[str, str]) -> None:
        sys.meta_path.append(Allowed(places))
        sys.path.insert(0, os.path.dirname(path))
        self._policy = Graph(path) if path.endswith(".onnx") else _import("policy", path).Policy()

    def reset(self) -> None:
        self._policy.reset()

    def act(self, observation: Any) -> tuple[Any, float]:
        start = time.perf_counter()
        action = self._policy.get_action(observation)
        seconds = time.perf_counter() - start
        return _plain(action), seconds


def _plain(action: Any) -> Any:
    import numpy as np

    if isinstance(action, dict):
        return {key: _plain(part) for key, part in action.items()}
    if isinstance(action, tuple):
        return [_plain(part) for part in action]
    return np.asarray(action, float).tolist()


def _import(name: str, path: str) -> Any:
    spec: Any = spec_from_file_location(name, path)
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _untagged(value: dict[str, Any]) -> Any:
    if "items" in value:
        return {tuple(k) if isinstance(k, list) else k: v for k, v in value["items"]}
    import numpy as np

    return np.array(value["values"], value["dtype"])[()]


def main() -> None:
    channel = _import("_children", sys.argv.pop(1)).adopt()
    seat = Seat()
    while True:
        method, arguments = json.loads(channel.receive(), object_hook=_untagged)
        try:
            reply = [None, getattr(seat, method)(*arguments)]
        except (Exception, SystemExit) as error:
            reply = [f"{type(error).__name__}: {error}"[:1000].rstrip("."), None]
        sys.stdout.flush()  # this process is killed, not closed
        channel.send(json.dumps(reply).encode())


if __name__ == "__main__":
    with suppress(EOFError):
        main()
