"""Calls the fused CPU update in kernel.c, which works in place on the learner's tensors."""

import ctypes
import dataclasses
import functools
import importlib.util
import time
from collections.abc import Sequence
from ctypes import c_double, c_int64, c_void_p
from typing import Any

import numpy as np
from torch import Tensor

from competitor.learners import adam
from competitor.learners.conditioned import REACH, RUNNING_RATE
from competitor.learners.ddpg.entropy import RATE
from competitor.learners.ddpg.threads import Threads
from competitor.policy.spec import LAYER_NORM_EPSILON, Perceptron
from competitor.settings import flag
from envfarm.limits import cores

MAX_DEPTH = 9

# The kernel does not block its products for the cache, so beyond these sizes torch is as fast.
MAX_HIDDEN = 512
MAX_ACTIVATIONS = 1 << 18  # batch size times hidden units

# The settings that the kernel honours, or that take effect outside the update. With any other
# away from its default, torch makes the update.
SUPPORTED = {
    *("hidden", "layers", "layer_norm", "critics", "quantiles", "dropped_quantiles"),
    *("target_noise", "target_actor", "tau", "actor_lr", "critic_lr", "actor_delay"),
    *("saturation_penalty", "fused", "bfloat16", "discount", "batch_size", "n_step"),
    *("priority", "priority_correction", "hindsight", "hindsight_goals"),
    *("critic_hidden", "deviation", "batch_norm", "gate_pace", "dropped_for_falls", "halve_at"),
    *("bounded", "wary", "foresight"),
}


class _Parameter(ctypes.Structure):
    _fields_ = [(name, c_void_p) for name in ("value", "slow", "mean", "square", "step")]


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("inputs", "outputs")),
        *((name, _Parameter) for name in ("weight", "bias", "gain", "shift")),
        *((name, c_void_p) for name in ("running_mean", "running_variance")),
    )


class _Stack(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("count", "depth")),
        *((name, c_double) for name in ("rate", "beta1", "beta2", "epsilon", "gate_pace")),
        ("gate", _Parameter),
        ("layers", _Layer * MAX_DEPTH),
    )


class _Learner(ctypes.Structure):
    _fields_ = (
        *((name, _Stack) for name in ("actor", "critics")),
        *((name, c_int64) for name in ("batch", "threads", "dropped_quantiles", "actor_delay")),
        *((name, c_int64) for name in ("way", "wary", "quantiles")),
        *((name, c_double) for name in ("tau", "saturation_penalty", "norm_epsilon")),
        *((name, c_double) for name in ("running_rate", "reach")),
        *((name, c_void_p) for name in ("bounds", "log_temperature")),
        *((name, c_double) for name in ("entropy", "temperature_rate", "foresight")),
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
    return library if library.usable(c_int64(ctypes.sizeof(_Learner))) else None


def _entry(library: ctypes.CDLL) -> Any:
    """The widest version of the update that this processor can run."""
    return library.learn_wide if library.is_wide() else library.learn


def obstacle(learner: Any, twin: type) -> str | None:
    """Why the kernel should not make this learner's updates. It is written to equal `twin`."""
    s = learner.settings
    if _library() is None:
        return "the fused kernel is not built for this machine"
    if (kind := type(learner)) is not twin:
        return f"the fused kernel knows only {twin.__name__} itself, and not {kind.__name__}"
    for field in dataclasses.fields(s):
        if field.name not in SUPPORTED and getattr(s, field.name) != field.default:
            return f"the fused kernel does not support {flag(field.name)}"
    if learner.encoder.spec:
        return "the fused kernel has no encoder"
    widest = max(s.hidden, s.critic_hidden or 0)
    if widest > MAX_HIDDEN or widest * s.batch_size > MAX_ACTIVATIONS:
        return "too large for the fused kernel"
    return None


class Kernel:
    """The learner's tensors must stay where they are in memory."""

    def __init__(self, learner: Any) -> None:
        s, library = learner.settings, _library()
        assert library is not None
        self._threads = Threads() if cores() > 1 and s.critics > 1 else None
        self._learn = _entry(library)
        way = library.best_way() if s.bfloat16 else 0
        self.paired = bool(way)
        self._learn.argtypes = [ctypes.POINTER(_Learner), c_int64, c_int64, *[c_void_p] * 9]
        self._learner = _Learner(
            _describe("actor", learner.actor.spec, learner.tensors, s.gate_pace),
            _describe("critics", learner.critics.spec, learner.tensors, s.gate_pace),
            *(0, 0, 0),  # which each call sets, as it does the rates
            s.actor_delay,
            way,
            s.wary,
            s.quantiles,
            s.tau,
            s.saturation_penalty,
            LAYER_NORM_EPSILON,
            RUNNING_RATE,
            REACH if s.batch_norm else 1,
            learner.bounds.data_ptr() if s.bounded else None,
            learner.temperature and learner.temperature.log.data_ptr(),
            *((learner.temperature.target, RATE) if learner.temperature else (0, 0)),
            s.foresight,
        )

    def learn(
        self,
        done: int,
        arrays: Sequence[np.ndarray],
        dropped: int,
        rates: tuple[float, float],
        threads: int | None,
    ) -> tuple[float, float, np.ndarray]:
        """Make one update for each batch, without the GIL. `threads` may be left to it.

        `arrays` are the fields of a `Batches` with their shapes checked, the target noise and the
        importance weights. Returns the last mean Q and critic loss, and each transition's error.
        """
        arrays = [np.require(array, np.float32, ["C", "A"]) for array in arrays]
        count, self._learner.batch, _ = arrays[0].shape
        report = (c_double * 2)()
        arrays = [*arrays, errors := np.empty_like(arrays[-1])]
        chooser = None if threads else self._threads
        threads = chooser.choose(count) if chooser else threads or 1
        self._learner.dropped_quantiles, self._learner.threads = dropped, threads
        self._learner.actor.rate, self._learner.critics.rate = rates
        began = time.perf_counter()
        if not self._learn(self._learner, done, count, *(a.ctypes.data for a in arrays), report):
            raise MemoryError("There is not enough memory for an update.")
        if chooser:
            chooser.record(threads, count, time.perf_counter() - began)
        return report[0], report[1], errors


def _describe(role: str, spec: Perceptron, tensors: dict[str, Tensor], gate_pace: float) -> _Stack:
    def address(name: str) -> int | None:
        return tensors[key].data_ptr() if (key := f"{role}.{name}") in tensors else None

    def parameter(name: str) -> _Parameter:
        parts = ("", ".slow", ".exp_avg", ".exp_avg_sq", ".step")
        return _Parameter(*(address(name + part) for part in parts))

    terms = 0, *adam.BETAS, adam.EPSILON, gate_pace
    stack = _Stack(spec.count, len(spec.layers), *terms, parameter("gate"))
    for i, layer in enumerate(spec.layers):
        parameters = (parameter(f"{name}{i}") for name in ("weight", "bias", "gain", "shift"))
        running = address(f"mean{i}"), address(f"variance{i}")
        stack.layers[i] = _Layer(layer.inputs, layer.outputs, *parameters, *running)
    return stack
