"""The trainable twin of `competitor.policy.encoder`."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from competitor.learners.learner import View
from competitor.learners.stack import Trainable
from competitor.policy.pixels import BRIGHTEST
from competitor.policy.spec import Convolutions

# Each layer's channels, kernel side and stride
_LARGE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # as in Mnih et al., Nature 518 (2015)
_SMALL = ((16, 4, 2), (32, 3, 2))
_LEAST_LARGE_SIDE = 48


class Encoder(Trainable):
    """From [batch, inputs] bytes to [batch, size]. Without a picture, inputs pass through."""

    def __init__(self, inputs: int, view: View, generator: torch.Generator) -> None:
        super().__init__()
        self.size, self.spec = inputs, None
        if not view.picture:
            return
        channels, side = view.window * view.picture[0], view.picture[1]
        self._shape = channels, side, side
        self.spec = Convolutions(channels, _LARGE if side >= _LEAST_LARGE_SIDE else _SMALL)
        for i, (outputs, kernel, stride) in enumerate(self.spec.layers):
            values = torch.empty(outputs, channels, kernel, kernel)
            values.normal_(0, math.sqrt(2 / values[0].numel()), generator=generator)
            self.register_parameter(f"kernel{i}", nn.Parameter(values))
            self.register_parameter(f"bias{i}", nn.Parameter(torch.zeros(outputs)))
            channels, side = outputs, (side - kernel) // stride + 1
        self.size = channels * side * side

    def forward(self, x: Tensor) -> Tensor:
        if not self.spec:
            return x
        x = x.view(-1, *self._shape).contiguous(memory_format=torch.channels_last).float()
        for i, (_, _, stride) in enumerate(self.spec.layers):
            kernel = getattr(self, f"kernel{i}")
            kernel = kernel if i else kernel / BRIGHTEST  # which is smaller than the pictures
            x = functional.conv2d(x, kernel, getattr(self, f"bias{i}"), stride).relu_()
        return x.permute(0, 2, 3, 1).flatten(1)
