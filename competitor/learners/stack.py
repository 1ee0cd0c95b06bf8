"""The trainable twin of `competitor.policy.network`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from competitor.policy.spec import LAYER_NORM_EPSILON, Perceptron, Weights


def copies(tensors: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Which later updates leave alone."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


class Trainable(nn.Module):
    """A module whose parameters are the arrays of its `spec`."""

    spec: Any

    def weights(self) -> Weights:
        return Weights(self.spec, copies(self._parameters))

    @torch.no_grad()
    def adopt(self, weights: Mapping[str, np.ndarray]) -> None:
        """A single network, or a single output, is repeated for all."""
        for name, array in weights.items():
            getattr(self, name).copy_(torch.tensor(array))


class Stack(Trainable):
    """Its perceptrons are evaluated in one batched product a layer."""

    def __init__(self, spec: Perceptron, generator: torch.Generator) -> None:
        super().__init__()
        self.spec, shapes = spec, spec.shapes()
        self._layers = [(layer.names, layer.hidden) for layer in spec.layers]
        for layer in spec.layers:
            bound = layer.inputs**-0.5
            values = [torch.empty(shapes[name]) for name in layer.names]
            for linear in values[:2]:
                linear.uniform_(-bound, bound, generator=generator)
            for norm, first in zip(values[2:], (1, 0), strict=False):
                norm.fill_(first)
            for name, value in zip(layer.names, values, strict=True):
                self.register_parameter(name, nn.Parameter(value))

    def forward(self, x: Tensor) -> Tensor:
        """[batch, in] to [count, batch, out]."""
        x = x.expand(self.spec.count, -1, -1)
        for names, hidden in self._layers:
            weight, bias, *norm = (getattr(self, name) for name in names)
            x = torch.baddbmm(bias, x, weight)
            if norm:
                x = functional.layer_norm(x, x.shape[-1:], eps=LAYER_NORM_EPSILON)
                x = torch.addcmul(norm[1], x, norm[0])
            x = x.relu_() if hidden else x
        return x
