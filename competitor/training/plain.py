"""Reads an ONNX graph as a plain stack of layers, where it is one that our actor can be."""

from contextlib import suppress
from typing import Any

import numpy as np

from competitor.rollout.foreign import Foreign

Layers = list[tuple[np.ndarray, np.ndarray]]  # each one's [in, out] weights, and its bias

_PASSING = ("Identity", "Flatten", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Clip")


def layers_of(graph: Foreign) -> Layers | None:
    """With ReLUs between equally wide ones, up to the tanh that ends it.

    Scalings are folded in, and clips passed over, so the result must be checked against the graph.
    """
    with suppress(ValueError, LookupError):
        layers = _walk(graph.model.graph)
        widths = {bias.size for _, bias in layers[:-1]}
        if len(widths) == 1 and max(widths) <= 4096 and len(layers) <= 9:
            return layers
    return None


def _walk(graph: Any) -> Layers:
    from onnx import helper, numpy_helper

    known = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    name = next(one.name for one in graph.input if one.name not in known)
    layers: Layers = []
    weight, bias = np.ones(1), np.zeros(1)  # since the last ReLU; a vector is a diagonal matrix
    for node in graph.node:
        given = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        if (kind := node.op_type) == "Constant" and "value" in given:
            known[node.output[0]] = numpy_helper.to_array(given["value"])
        elif kind == "Identity" and node.input[0] in known:
            known[node.output[0]] = known[node.input[0]]
        if name not in node.input or kind == "Shape":
            continue
        if kind in ("Gemm", "MatMul"):
            matrix = known[node.input[1]].astype(float)
            matrix = matrix.reshape(matrix.shape[-2:])
            matrix = matrix.T if given.get("transB") else matrix
            weight = weight[:, None] * matrix if weight.ndim == 1 else weight @ matrix
            bias = np.broadcast_to(bias, len(matrix)) @ matrix
            bias = bias + sum(known[extra].ravel() for extra in node.input[2:])
        elif kind in ("Add", "Sub", "Mul", "Div"):
            [other] = (known[one].ravel().astype(float) for one in node.input if one != name)
            other = -other if kind == "Sub" else 1 / other if kind == "Div" else other
            adds = kind in ("Add", "Sub")
            weight, bias = (weight, bias + other) if adds else (weight * other, bias * other)
        elif kind in ("Relu", "Tanh") and weight.ndim == 2:
            layers.append((weight, bias))
            if kind == "Tanh":
                return layers
            weight, bias = np.ones(1), np.zeros(1)
        elif kind not in _PASSING:
            raise ValueError(kind)
        name = node.output[0]
    raise ValueError("it has no tanh")
