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
