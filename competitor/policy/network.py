"""Multilayer perceptrons as arrays, stacked so that several run in one batched product."""

import numpy as np

LAYER_NORM_EPSILON = 1e-5

# `weight{i}` [stack, in, out] and `bias{i}` [stack, 1, out] for each layer, and for a hidden
# layer with LayerNorm, `gain{i}` and `shift{i}` [stack, 1, out]. All are float32.
Weights = dict[str, np.ndarray]


def depth(weights: Weights) -> int:
    return sum(name.startswith("weight") for name in weights)


class Network:
    """Hidden layers are linear, LayerNorm (if any), ReLU. The last layer is linear."""

    def __init__(self, weights: Weights) -> None:
        self._layers = []
        for i in range(depth(weights)):
            weight, bias = weights[f"weight{i}"], weights[f"bias{i}"]
            gain, shift = weights.get(f"gain{i}"), weights.get(f"shift{i}")
            if gain is not None:
                # Centred weights give centred outputs, so LayerNorm's mean is paid for only once.
                weight = weight - weight.mean(-1, keepdims=True)
                bias = bias - bias.mean(-1, keepdims=True)
            self._layers.append((weight, bias, gain, shift))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[stack, rows, in] to [stack, rows, out]."""
        for weight, bias, gain, shift in self._layers[:-1]:
            x = x @ weight
            x += bias
            if gain is not None:
                variance = (x[..., None, :] @ x[..., None])[..., 0] / x.shape[-1]
                x /= np.sqrt(variance + LAYER_NORM_EPSILON)
                x *= gain
                x += shift
            np.maximum(x, 0, out=x)
        weight, bias, _, _ = self._layers[-1]
        return x @ weight + bias


class Networks:
    """Single networks side by side. Those of one shape are stacked."""

    def __init__(self, networks: list[Weights]) -> None:
        shapes: dict[frozenset[tuple[str, tuple[int, ...]]], list[int]] = {}
        for i, weights in enumerate(networks):
            shapes.setdefault(frozenset((k, v.shape) for k, v in weights.items()), []).append(i)
        self._stacks = [(Network(_stacked([networks[i] for i in g])), g) for g in shapes.values()]
        self._order = np.argsort([i for group in shapes.values() for i in group])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[networks, rows, in] to [networks, rows, out]."""
        if len(self._stacks) == 1:
            return self._stacks[0][0](x)
        return np.concatenate([stack(x[group]) for stack, group in self._stacks])[self._order]


def _stacked(networks: list[Weights]) -> Weights:
    return {name: np.concatenate([weights[name] for weights in networks]) for name in networks[0]}
