"""Multilayer perceptrons as arrays, stacked so that several run in one batched product."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from competitor.policy.spec import LAYER_NORM_EPSILON, Perceptron, Weights


class Network:
    """A `Perceptron`, ready to run.

    Passes over small arrays cost more here than the products do, so LayerNorm's mean, gain and
    shift are folded into the weights: for g > 0, relu(g z + s) = g max(z, -s / g) + s.
    """

    def __init__(self, weights: Weights) -> None:
        self._layers = []
        gain = shift = None
        for layer in weights.spec.layers:
            weight, bias, *norm = (weights[name] for name in layer.names)
            if weights.spec.layer_norm:
                weight, bias = weight.astype(float), bias.astype(float)
            if gain is not None:  # of the layer before
                weight, bias = gain.swapaxes(1, 2) * weight, bias + shift @ weight
            gain, shift = norm or (None, None)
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
    groups: dict[Perceptron, list[int]] = {}
    for i, weights in enumerate(networks):
        groups.setdefault(weights.spec, []).append(i)
    return [(_stacked([networks[i] for i in group]), group) for group in groups.values()]


def _stacked(networks: list[Weights]) -> Weights:
    arrays = {name: np.concatenate([weights[name] for weights in networks]) for name in networks[0]}
    return Weights(arrays and replace(networks[0].spec, count=len(networks)), arrays)


def rescaled(weights: Weights, factor: float, shift: float) -> Weights:
    """The same networks, with their outputs multiplied and then shifted."""
    weight, bias = weights.spec.layers[-1].names
    return weights | {weight: weights[weight] * factor, bias: weights[bias] * factor + shift}


def with_outputs(weights: Weights, linear: Callable[[np.ndarray], np.ndarray]) -> Weights:
    """The same networks, with a linear map of the last axis folded into their last layer."""
    last = {name: linear(weights[name]) for name in weights.spec.layers[-1].names}
    outputs = next(iter(last.values())).shape[-1]
    spec = replace(weights.spec, sizes=(*weights.spec.sizes[:-1], outputs))
    return Weights(spec, {**weights, **last})
