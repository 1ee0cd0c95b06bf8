"""The trainable twin of `competitor.policy.encoder`."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from competitor.learners.learner import View
from competitor.policy.network import Weights
from competitor.policy.pixels import BRIGHTEST

# Each layer's channels, kernel side and stride
_LARGE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # as in Mnih et al., Nature 518 (2015)
_SMALL = ((16, 4, 2), (32, 3, 2))
_LEAST_LARGE_SIDE = 48


class Encoder(nn.Module):
    """From [batch, inputs] bytes to [batch, size]. Without a picture, inputs pass through."""

    def __init__(self, inputs: int, view: View, generator: torch.Generator) -> None:
        super().__init__()
        self.size = inputs
        self._strides: list[int] = []
        if not view.picture:
            return
        channels, side = view.window * view.picture[0], view.picture[1]
        self._shape = channels, side, side
        for i, (outputs, kernel, stride) in enumerate(
            _LARGE if side >= _LEAST_LARGE_SIDE else _SMALL
        ):
            values = torch.empty(outputs, channels, kernel, kernel)
            values.normal_(0, math.sqrt(2 / values[0].numel()), generator=generator)
            self.register_parameter(f"kernel{i}", nn.Parameter(values))
            self.register_parameter(f"bias{i}", nn.Parameter(torch.zeros(outputs)))
            self._strides.append(stride)
            channels, side = outputs, (side - kernel) // stride + 1
        self.size = channels * side * side

    def forward(self, x: Tensor) -> Tensor:
        if not self._strides:
            return x
        x = x.view(-1, *self._shape).contiguous(memory_format=torch.channels_last).float()
        for i, stride in enumerate(self._strides):
            kernel = getattr(self, f"kernel{i}")
            kernel = kernel if i else kernel / BRIGHTEST  # which is smaller than the pictures
            x = functional.conv2d(x, kernel, getattr(self, f"bias{i}"), stride).relu_()
        return x.permute(0, 2, 3, 1).flatten(1)

    def weights(self) -> Weights:
        weights = {name: p.detach().cpu().numpy().copy() for name, p in self.named_parameters()}
        strides = torch.tensor(self._strides, dtype=torch.float32).numpy()
        return weights and weights | {"strides": strides}

    @torch.no_grad()
    def adopt(self, weights: Weights) -> None:
        for name, parameter in self.named_parameters():
            parameter.copy_(torch.tensor(weights[name]))
