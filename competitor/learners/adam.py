"""Fused Adam, with its state laid open for the C kernel, checkpoints and CUDA graphs.

Building a `torch.optim.Adam` would import torch's compiler, which takes seconds.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

BETAS = 0.9, 0.999
EPSILON = 1e-8


class Adam:
    def __init__(self, module: nn.Module, rate: float) -> None:
        self.rate = rate
        self._parameters = dict(module.named_parameters())
        values = self._parameters.values()
        self._moments = {
            "step": [value.new_zeros(()) for value in values],
            "exp_avg": [torch.zeros_like(value) for value in values],
            "exp_avg_sq": [torch.zeros_like(value) for value in values],
        }

    def minimise(self, loss: Tensor, clip: float = 0) -> None:
        """One step down the slope of `loss`, whose norm is first cut to `clip`, if that is not 0.

        Other modules' parameters are left alone.
        """
        parameters: list[Tensor] = list(self._parameters.values())
        slopes = [slope.contiguous() for slope in torch.autograd.grad(loss, parameters)]
        with torch.no_grad():
            excess = None
            if clip:
                excess = (torch.stack(torch._foreach_norm(slopes)).norm() / clip).clamp_(min=1)
            adam(
                parameters,
                slopes,
                self._moments["exp_avg"],
                self._moments["exp_avg_sq"],
                [],
                self._moments["step"],
                fused=True,
                grad_scale=excess,
                capturable=loss.is_cuda,
                amsgrad=False,
                beta1=BETAS[0],
                beta2=BETAS[1],
                lr=self.rate,
                weight_decay=0,
                eps=EPSILON,
                maximize=False,
            )

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Each parameter by name, and its moments as `name.step` and so on."""
        yield from self._parameters.items()
        for kind, moments in self._moments.items():
            for name, moment in zip(self._parameters, moments, strict=True):
                yield f"{name}.{kind}", moment
