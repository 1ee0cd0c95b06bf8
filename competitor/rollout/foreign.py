"""A policy from another tool, as an ONNX graph from an observation to an action."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from competitor.errors import AgentError
from envfarm.envs.actions import ActionParts, ActionScale, assemble
from envfarm.envs.spaces import action_form
from envfarm.errors import summary

MOST_BYTES = 48 << 20
_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


class Foreign:
    """The graph is data for onnxruntime, and may name no file. `model` is its parsed form."""

    def __init__(self, data: bytes, name: str) -> None:
        try:
            import onnx
            import onnxruntime
        except ImportError:
            raise AgentError(
                f"Playing {name} needs packages: pip install onnx onnxruntime"
            ) from None
        self.name = name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self.model = onnx.load_model_from_string(data)
            if any(getattr(part, "op_type", "") == "Loop" for part in _parts(self.model)):
                raise AgentError(f"{name} has a Loop, which may never end. Export it without one.")
            if any(getattr(part, "data_location", 0) for part in _parts(self.model)):
                raise AgentError(
                    f"{name} keeps its weights in another file. Save it as one: "
                    "onnx.save(onnx.load(OLD), NEW)."
                )
            self._session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        except AgentError:
            raise
        except Exception as error:  # onnxruntime's have no base of their own
            raise AgentError(
                f"{name} is no ONNX model that can run here ({summary(error):.300}). "
                "Export it again."
            ) from None
        inputs, outputs = self._session.get_inputs(), [o.name for o in self._session.get_outputs()]
        if len(inputs) != 1 or inputs[0].type not in _TYPES:
            found = ", ".join(f"{one.name} of {one.type}" for one in inputs) or "nothing"
            raise AgentError(
                f"{name} takes {found:.300}. Export a policy with no state, whose one input is "
                "the observation, as floats."
            )
        self._input = inputs[0]
        self._shape = [n if isinstance(n, int) and n > 0 else 1 for n in self._input.shape]
        if not self._shape or not isinstance(self._input.shape[-1], int):
            self._shape = [*self._shape[:-1], -1] if self._shape else [1, -1]
        self.output = min(outputs, key=_unlike_an_action)

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        if (size := math.prod(self._shape)) not in (-1, len(flat)):
            raise AgentError(
                f"{self.name} takes {size} values, and the observation has {len(flat)}."
            )
        seen = flat.astype(_TYPES[self._input.type]).reshape(self._shape)
        try:
            values = np.ravel(self._session.run([self.output], {self._input.name: seen})[0])
            return values.astype(float)
        except Exception as error:
            raise AgentError(f"{self.name} failed to act: {summary(error):.300}") from None


class Reader:
    """Turns a graph's output into an action: its numbers, clipped; or a score for each choice."""

    def __init__(self, space: Any, name: str) -> None:
        self._parts, self._name = ActionParts(action_form(space), joint=False), name
        self._whole = np.concatenate(
            [
                np.full(
                    piece.low.size, not isinstance(piece, ActionScale) or piece.dtype.kind != "f"
                )
                for piece in self._parts.pieces
            ]
        )

    def check(self, values: np.ndarray) -> None:
        """Of a first output."""
        self(values)
        if not np.isfinite(values).all():
            raise AgentError(f"{self._name} gives NaN or infinite actions. Export it again.")
        if self._parts.discrete and len(values) == 1 < self._parts.size - 1 and values[0] % 1:
            raise AgentError(
                f"{self._name} gives {values[0]:.3g}, which is no choice. If it has several "
                "outputs, name the right one `action`."
            )

    def __call__(self, values: np.ndarray) -> Any:
        parts, values = self._parts, np.nan_to_num(values)
        if len(values) == len(parts.low):
            values = np.where(self._whole, values.round(), values).clip(parts.low, parts.high)
            return assemble(parts.form, iter(values))
        if len(values) == parts.size:
            return parts(values)
        raise AgentError(
            f"{self._name} gives {len(values)} values, and an action has {len(parts.low)}."
        )


def _unlike_an_action(output: str) -> int:
    """Of equals, the first is taken."""
    kinds = "act", "logit|q|pi|policy|mean|mu", "(?!v|critic|log_?p)", ""
    return next(rank for rank, start in enumerate(kinds) if re.match(start, output.lower()))


def _parts(message: Any) -> Iterator[Any]:
    """All that it holds: nodes and tensors also lie in subgraphs and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(inner)
