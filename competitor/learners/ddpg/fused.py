"""Calls the fused CPU update in kernel.c, which works in place on the learner's tensors."""

import ctypes
import functools
import importlib.util
from collections.abc import Sequence
from ctypes import c_double, c_int64, c_void_p

import numpy as np
from torch import Tensor

from competitor.learners import adam
from competitor.learners.ddpg.settings import DDPGSettings
from competitor.policy.network import LAYER_NORM_EPSILON

MAX_DEPTH = 9

# The kernel does not block its products for the cache, so beyond these sizes torch is as fast.
MAX_HIDDEN = 512
MAX_ACTIVATIONS = 1 << 18  # batch size times hidden units


class _Parameter(ctypes.Structure):
    _fields_ = [(name, c_void_p) for name in ("value", "slow", "mean", "square", "step")]


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("inputs", "outputs")),
        *((name, _Parameter) for name in ("weight", "bias", "gain", "shift")),
    )


class _Stack(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("count", "depth")),
        *((name, c_double) for name in ("rate", "beta1", "beta2", "epsilon")),
        ("layers", _Layer * MAX_DEPTH),
    )


class _Learner(ctypes.Structure):
    _fields_ = (
        *((name, _Stack) for name in ("actor", "critics")),
        *((name, c_int64) for name in ("batch", "dropped_quantiles", "actor_delay")),
        *((name, c_double) for name in ("tau", "saturation_penalty", "layer_norm_epsilon")),
    )


@functools.cache
def _library() -> ctypes.CDLL | None:
    spec = importlib.util.find_spec("competitor.learners.ddpg._kernel")
    if spec is None:
        return None
    try:
        library = ctypes.CDLL(spec.origin)
    except OSError:
        return None
    library.learn.argtypes = [ctypes.POINTER(_Learner), c_int64, c_int64, *[c_void_p] * 9]
    return library if library.usable(c_int64(ctypes.sizeof(_Learner))) else None


def obstacle(settings: DDPGSettings) -> str | None:
    """Why the kernel should not make these updates, if there is a reason."""
    if _library() is None:
        return "the fused kernel is not built for this machine"
    if settings.hidden > MAX_HIDDEN or settings.hidden * settings.batch_size > MAX_ACTIVATIONS:
        return "too large for the fused kernel"
    return None


class Kernel:
    """`tensors` are named as in `DDPG.state`, and must stay where they are in memory."""

    def __init__(self, settings: DDPGSettings, tensors: dict[str, Tensor]) -> None:
        s = settings
        self._learner = _Learner(
            _describe("actor", s.layers + 1, tensors, s.actor_lr),
            _describe("critics", s.layers + 1, tensors, s.critic_lr),
            s.batch_size,
            s.dropped_quantiles,
            s.actor_delay,
            s.tau,
            s.saturation_penalty,
            LAYER_NORM_EPSILON,
        )

    def learn(self, done: int, arrays: Sequence[np.ndarray]) -> tuple[float, float, np.ndarray]:
        """Make one update for each batch, without the GIL.

        `arrays` are the fields of a `Batches` with their shapes checked, the target noise and the
        importance weights. Returns the last mean Q and critic loss, and each transition's error.
        """
        library = _library()
        assert library is not None
        arrays = [np.require(array, np.float32, ["C", "A"]) for array in arrays]
        count, self._learner.batch, _ = arrays[0].shape
        report = (c_double * 2)()
        arrays = [*arrays, errors := np.empty_like(arrays[-1])]
        if not library.learn(self._learner, done, count, *(a.ctypes.data for a in arrays), report):
            raise MemoryError("There is not enough memory for an update.")
        return report[0], report[1], errors


def _describe(role: str, depth: int, tensors: dict[str, Tensor], rate: float) -> _Stack:
    stack = _Stack(len(tensors[f"{role}.weight0"]), depth, rate, *adam.BETAS, adam.EPSILON)
    for i in range(depth):
        parameters = []
        for kind in ("weight", "bias", "gain", "shift"):
            parts = ("", ".slow", ".exp_avg", ".exp_avg_sq", ".step")
            found = (tensors.get(f"{role}.{kind}{i}{part}") for part in parts)
            parameters.append(_Parameter(*(None if t is None else t.data_ptr() for t in found)))
        stack.layers[i] = _Layer(*tensors[f"{role}.weight{i}"].shape[1:], *parameters)
    return stack
