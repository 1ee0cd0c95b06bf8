"""Records an update's kernels once as a CUDA graph, and replays them at the cost of one launch."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

_REHEARSALS = 3  # torch's libraries allocate and choose their kernels in the first calls


class Graphed:
    """Calls like `update`, which must keep all that it changes in `state` and never synchronise.

    What it returns is overwritten by the next call.
    """

    def __init__(
        self,
        update: Callable[..., tuple[Tensor, ...]],
        example: Sequence[Tensor],
        state: Iterable[Tensor],
    ) -> None:
        self._inputs = [tensor.clone() for tensor in example]
        before = [(tensor, tensor.detach().clone()) for tensor in state]
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_REHEARSALS):
                update(*self._inputs)
        torch.cuda.current_stream().wait_stream(side)
        for tensor, value in before:  # rehearsals are not updates
            tensor.detach().copy_(value)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._outputs = update(*self._inputs)

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        torch._foreach_copy_(self._inputs, list(inputs))
        self._graph.replay()
        return self._outputs
