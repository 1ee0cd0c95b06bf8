"""Multilayer perceptrons as arrays, stacked so that several run in one batched product."""

import numpy as np

LAYER_NORM_EPSILON = 1e-5

# `weight{i}` [stack, in, out] and `bias{i}` [stack, 1, out] for each layer, and for a hidden
# layer with LayerNorm, `gain{i}` and `shift{i}` [stack, 1, out]. All are float32.
Weights = dict[str, np.ndarray]


def depth(weights: Weights) -> int:
    return sum(name.startswith("weight") for name in weights)


class Network:
    """Hidden layers are linear, LayerNorm (if any), ReLU. The last layer is linear.

    Passes over small arrays cost more here than the products do, so LayerNorm's mean, gain and
    shift are folded into the weights: for g > 0, relu(g z + s) = g max(z, -s / g) + s.
    """

    def __init__(self, weights: Weights) -> None:
        self._layers = []
        gain = shift = None
        for i in range(depth(weights)):
            weight, bias = weights[f"weight{i}"], weights[f"bias{i}"]
            if "gain0" in weights:
                weight, bias = weight.astype(float), bias.astype(float)
            if gain is not None:  # of the layer before
                weight, bias = gain.swapaxes(1, 2) * weight, bias + shift @ weight
            gain, shift = weights.get(f"gain{i}"), weights.get(f"shift{i}")
            floor = np.zeros_like(bias)
            if gain is not None and shift is not None:
                sign = np.where(gain < 0, -1, 1)
                weight, bias = (sign * (a - a.mean(-1, keepdims=True)) for a in (weight, bias))
                gain = np.maximum(np.abs(gain), 1e-12) * bias.shape[-1] ** 0.5
                floor = -shift / gain
            weight, bias, floor = (np.asarray(a, np.float32) for a in (weight, bias, floor))
            self._layers.append((weight, bias, floor, gain is not None))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[stack, rows, in] to [stack, rows, out]."""
        for weight, bias, floor, layer_norm in self._layers[:-1]:
            x = x @ weight
            x += bias
            if layer_norm:
                squares = (x[..., None, :] @ x[..., None])[..., 0]
                x /= np.sqrt(squares + LAYER_NORM_EPSILON * x.shape[-1])
            np.maximum(x, floor, out=x)
        weight, bias, _, _ = self._layers[-1]
        return x @ weight + bias


class Networks:
    """Single networks side by side. Those of one shape are stacked."""

    def __init__(self, networks: list[Weights]) -> None:
        self._stacks = [(Network(weights), group) for weights, group in stacks(networks)]
        self._order = np.argsort([i for _, group in self._stacks for i in group])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[networks, rows, in] to [networks, rows, out]."""
        if len(self._stacks) == 1:
            return self._stacks[0][0](x)
        return np.concatenate([stack(x[group]) for stack, group in self._stacks])[self._order]


def stacks(networks: list[Weights]) -> list[tuple[Weights, list[int]]]:
    """For each shape, its networks as one stack, and their places in the list."""
    shapes: dict[frozenset[tuple[str, tuple[int, ...]]], list[int]] = {}
    for i, weights in enumerate(networks):
        shapes.setdefault(frozenset((k, v.shape) for k, v in weights.items()), []).append(i)
    return [(_stacked([networks[i] for i in group]), group) for group in shapes.values()]


def _stacked(networks: list[Weights]) -> Weights:
    return {name: np.concatenate([weights[name] for weights in networks]) for name in networks[0]}
