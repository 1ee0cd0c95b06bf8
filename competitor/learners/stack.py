"""The trainable twin of `competitor.policy.network`."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from competitor.policy.network import LAYER_NORM_EPSILON, Weights


class Stack(nn.Module):
    """`count` multilayer perceptrons of one shape, evaluated in one batched product a layer."""

    def __init__(
        self, count: int, sizes: list[int], layer_norm: bool, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.count = count
        self.depth = len(sizes) - 1
        self.layer_norm = layer_norm
        for i, (inputs, outputs) in enumerate(pairwise(sizes)):
            bound = inputs**-0.5
            for name, rows in ((f"weight{i}", inputs), (f"bias{i}", 1)):
                values = torch.empty(count, rows, outputs)
                values.uniform_(-bound, bound, generator=generator)
                self.register_parameter(name, nn.Parameter(values))
            if layer_norm and i < self.depth - 1:
                self.register_parameter(f"gain{i}", nn.Parameter(torch.ones(count, 1, outputs)))
                self.register_parameter(f"shift{i}", nn.Parameter(torch.zeros(count, 1, outputs)))

    def forward(self, x: Tensor) -> Tensor:
        """[batch, in] to [count, batch, out]."""
        x = x.expand(self.count, -1, -1)
        for i in range(self.depth):
            x = torch.baddbmm(getattr(self, f"bias{i}"), x, getattr(self, f"weight{i}"))
            if i == self.depth - 1:
                break
            if self.layer_norm:
                x = functional.layer_norm(x, x.shape[-1:], eps=LAYER_NORM_EPSILON)
                x = torch.addcmul(getattr(self, f"shift{i}"), x, getattr(self, f"gain{i}"))
            x = x.relu_()
        return x

    def weights(self) -> Weights:
        """A copy that later updates leave alone."""
        return {name: p.detach().cpu().numpy().copy() for name, p in self.named_parameters()}

    @torch.no_grad()
    def adopt(self, weights: Weights) -> None:
        """A single network, or a single output, is repeated for all."""
        for name, array in weights.items():
            getattr(self, name).copy_(torch.tensor(array))

    @torch.no_grad()
    def rescale(self, factor: float, shift: float) -> None:
        """Of the outputs."""
        getattr(self, f"weight{self.depth - 1}").mul_(factor)
        getattr(self, f"bias{self.depth - 1}").mul_(factor).add_(shift)
