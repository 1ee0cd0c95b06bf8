"""Stacks that train in a better conditioned form, and fold into a plain `Perceptron` to be used."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from competitor.learners.stack import Stack, copies
from competitor.policy.spec import LAYER_NORM_EPSILON, Perceptron, Weights

RUNNING_RATE = 0.01
REACH = 4.0  # on a `BatchNormed`'s outputs, since values are many rewards large and its units are 1


class Gated(Stack):
    """With `gates`, it learns the logarithm of a factor on each input.

    One number then turns a whole feature down, which its many weights would take long to agree on.
    """

    def __init__(self, spec: Perceptron, generator: torch.Generator, gates: bool) -> None:
        super().__init__(spec, generator)
        self.gate = nn.Parameter(torch.zeros(spec.count, 1, spec.sizes[0])) if gates else None

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self._gated(x))

    def _gated(self, x: Tensor) -> Tensor:
        return x.expand(self.spec.count, -1, -1) if self.gate is None else x * self.gate.exp()

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = copies(dict(self.named_parameters()))
        if self.gate is not None:
            arrays["weight0"] *= np.exp(arrays.pop("gate")).swapaxes(1, 2)
        return arrays

    def weights(self) -> Weights:
        return Weights(self.spec, self._arrays())

    @torch.no_grad()
    def adopt(self, weights: Mapping[str, np.ndarray]) -> None:
        super().adopt(weights)
        if self.gate is not None:
            self.gate.zero_()


class BatchNormed(Gated):
    """BatchNorm in the hidden layers, whose units' weights keep a length of 1 (XQC, arXiv
    2509.25174). Their learning rate then means the same all through a run.

    It cannot adopt a plain network, which says nothing of its statistics.
    """

    def __init__(self, spec: Perceptron, generator: torch.Generator, gates: bool) -> None:
        super().__init__(replace(spec, layer_norm=True), generator, gates)
        self._hidden = range(len(spec.layers) - 1)
        for i in self._hidden:
            bias = getattr(self, f"bias{i}").detach()
            delattr(self, f"bias{i}")
            self.register_buffer(f"mean{i}", torch.zeros_like(bias))
            self.register_buffer(f"variance{i}", torch.ones_like(bias))
        self.project()

    def forward(self, x: Tensor) -> Tensor:
        """By the running statistics."""
        return self._run(x, 0, False)

    def learning(self, x: Tensor) -> Tensor:
        """By the batch's statistics, which the running ones then move towards."""
        return self._run(x, len(x), True)

    def beside(self, batch: Tensor, x: Tensor) -> Tensor:
        """By the statistics of `batch`, so that their noise is the same for both."""
        return self._run(torch.cat([batch, x]), len(batch), False)[:, len(batch) :]

    def _run(self, x: Tensor, rows: int, noting: bool) -> Tensor:
        x = self._gated(x)
        for i in self._hidden:
            weight, gain, shift, *running = (
                getattr(self, f"{name}{i}")
                for name in ("weight", "gain", "shift", "mean", "variance")
            )
            x = torch.bmm(x, weight)
            mean, variance = running
            if rows:
                variance, mean = torch.var_mean(x[:, :rows], 1, correction=0, keepdim=True)
            if noting:
                torch._foreach_lerp_(running, [mean.detach(), variance.detach()], RUNNING_RATE)
            x = torch.addcmul(
                shift, x - mean, gain * (variance + LAYER_NORM_EPSILON).rsqrt()
            ).relu_()
        weight, bias = (getattr(self, name) for name in self.spec.layers[-1].names)
        return REACH * torch.baddbmm(bias, x, weight)

    @torch.no_grad()
    def project(self) -> None:
        for weight in (getattr(self, f"weight{i}") for i in self._hidden):
            weight /= weight.norm(dim=1, keepdim=True)

    def weights(self) -> Weights:
        arrays = self._arrays() | copies(dict(self.named_buffers()))
        for i in self._hidden:
            gain, shift, mean, variance = (
                arrays.pop(f"{name}{i}") for name in ("gain", "shift", "mean", "variance")
            )
            gain /= np.sqrt(variance + LAYER_NORM_EPSILON)
            arrays[f"weight{i}"] *= gain
            arrays[f"bias{i}"] = shift - mean * gain
        for name in self.spec.layers[-1].names:
            arrays[name] *= REACH
        return Weights(replace(self.spec, layer_norm=False), arrays)
