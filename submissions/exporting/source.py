"""Makes policy.py by joining the source of the one policy runtime, and packs its weights."""

import ast
import inspect
import io
import json
from collections import defaultdict
from typing import Any

import numpy as np

from competitor.policy import (
    ace,
    encoder,
    features,
    network,
    normaliser,
    pipeline,
    pixels,
    spec,
    window,
)
from competitor.runs.agent import Agent
from envfarm.envs import actions, layout
from submissions.exporting import interface

# Each comes after those that it imports.
MODULES = (
    layout,
    actions,
    normaliser,
    spec,
    network,
    window,
    features,
    pixels,
    encoder,
    ace,
    pipeline,
    interface,
)

_HEAD = f'''"""A trained agent, written by `competitor export`. It needs Python 3.10 and NumPy.

`Policy` is at the end. It reads {interface.WEIGHTS} from the folder of this file.
"""
'''


def policy_source() -> str:
    """The same for every agent: all that is the user's goes in the weights, as data."""
    joined = {module.__name__ for module in MODULES}
    plain: set[str] = set()
    named: defaultdict[str, set[str]] = defaultdict(set)
    bodies = []
    for module in MODULES:
        source = inspect.getsource(module)
        docstring, *statements = ast.parse(source).body
        head = docstring.end_lineno
        for node in statements:
            if isinstance(node, ast.Import):
                plain.add(ast.unparse(node))
            elif not isinstance(node, ast.ImportFrom):
                break
            elif node.module not in joined:
                named[str(node.module)].update(map(ast.unparse, node.names))
            head = node.end_lineno
        body = "\n".join(source.splitlines()[head:]).strip()
        bodies.append(f"# ---- {module.__name__} ----\n\n{body}\n")
    imports = sorted(plain)
    imports += [f"from {name} import {', '.join(sorted(named[name]))}" for name in sorted(named)]
    return "\n\n".join([_HEAD + "\n" + "\n".join(imports) + "\n", *bodies])


def weights(agent: Agent) -> bytes:
    policy, arrays = agent.policy.to_data()
    stages = agent.pipeline.to_data()
    text = json.dumps({"version": interface.WEIGHTS_VERSION, "stages": stages, "policy": policy})
    contents: dict[str, Any] = {"agent": np.frombuffer(text.encode(), np.uint8), **arrays}
    file = io.BytesIO()
    np.savez(file, **contents)
    return file.getvalue()
