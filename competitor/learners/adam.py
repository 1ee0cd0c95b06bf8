"""Fused Adam, with its state laid open for the C kernel, checkpoints and CUDA graphs.

Building a `torch.optim.Adam` would import torch's compiler, which takes seconds.
"""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

BETAS = 0.9, 0.999
EPSILON = 1e-8


class Adam:
    def __init__(
        self, module: nn.Module, rate: float, paces: Mapping[str, float] | None = None
    ) -> None:
        """`paces` are factors on the rate, for the parameters whose names end so."""
        self.rate = rate
        self._parameters = dict(module.named_parameters())
        self._groups: dict[float, list[int]] = {}
        for place, name in enumerate(self._parameters):
            pace = (paces or {}).get(name.rpartition(".")[2], 1)
            self._groups.setdefault(pace, []).append(place)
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
            columns = parameters, slopes, *self._moments.values()
            for pace, places in self._groups.items():
                values, own, steps, means, squares = ([c[i] for i in places] for c in columns)
                adam(
                    values,
                    own,
                    means,
                    squares,
                    [],
                    steps,
                    fused=True,
                    grad_scale=excess,
                    capturable=loss.is_cuda,
                    amsgrad=False,
                    beta1=BETAS[0],
                    beta2=BETAS[1],
                    lr=self.rate * pace,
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
