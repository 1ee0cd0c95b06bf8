"""What each network is, said once. NumPy, torch, the kernel and ONNX all build from these."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

LAYER_NORM_EPSILON = 1e-5

Shapes = dict[str, tuple[int, ...]]


class Unknown(ValueError):
    """Stored data has a kind, a version or an array that this release does not know."""


class Layer(NamedTuple):
    """A linear layer, then LayerNorm if `normed`, then a ReLU if `hidden`."""

    number: int
    inputs: int
    outputs: int
    hidden: bool
    normed: bool

    @property
    def names(self) -> tuple[str, ...]:
        """Of its weight and bias, and if `normed` its gain and shift."""
        kinds = ("weight", "bias", "gain", "shift")[: 4 if self.normed else 2]
        return tuple(f"{kind}{self.number}" for kind in kinds)


@dataclass(frozen=True)
class Perceptron:
    """`count` multilayer perceptrons of one shape. `sizes` runs from the inputs to the outputs."""

    kind: ClassVar[str] = "perceptron"
    version: ClassVar[int] = 1

    sizes: tuple[int, ...]
    layer_norm: bool = False
    count: int = 1

    @property
    def layers(self) -> list[Layer]:
        last = len(self.sizes) - 2
        return [
            Layer(i, inputs, outputs, i < last, i < last and self.layer_norm)
            for i, (inputs, outputs) in enumerate(pairwise(self.sizes))
        ]

    def shapes(self) -> Shapes:
        return {
            name: (self.count, 1 if place else layer.inputs, layer.outputs)
            for layer in self.layers
            for place, name in enumerate(layer.names)
        }

    @classmethod
    def describing(cls, arrays: Mapping[str, np.ndarray]) -> "Perceptron":
        count, *sizes = arrays["weight0"].shape
        while (weight := arrays.get(f"weight{len(sizes) - 1}")) is not None:
            sizes.append(weight.shape[-1])
        return cls(tuple(sizes), "gain0" in arrays, count)


@dataclass(frozen=True)
class Convolutions:
    """Over square pictures of `channels`. A ReLU follows each layer."""

    kind: ClassVar[str] = "convolutions"
    version: ClassVar[int] = 1

    channels: int
    layers: tuple[tuple[int, int, int], ...]  # each one's outputs, kernel side and stride

    def shapes(self) -> Shapes:
        shapes: Shapes = {}
        inputs = self.channels
        for i, (outputs, side, _) in enumerate(self.layers):
            shapes |= {f"kernel{i}": (outputs, inputs, side, side), f"bias{i}": (outputs,)}
            inputs = outputs
        return shapes

    @classmethod
    def describing(cls, arrays: dict[str, np.ndarray]) -> "Convolutions":
        """This takes the array `strides` out, since the spec has its place."""
        strides = enumerate(arrays.pop("strides").astype(int).tolist())
        layers = tuple((len(k := arrays[f"kernel{i}"]), k.shape[-1], s) for i, s in strides)
        return cls(arrays["kernel0"].shape[1], layers)


@dataclass(frozen=True)
class Scoring:
    """Marks an actor that scores choices. Its `pull` is the weight of a shared policy's scores."""

    kind: ClassVar[str] = "scoring"
    version: ClassVar[int] = 1

    pulled: bool = False

    def shapes(self) -> Shapes:
        return dict.fromkeys(("temperature", "pull")[: 1 + self.pulled], (1,))

    @classmethod
    def describing(cls, arrays: Mapping[str, np.ndarray]) -> "Scoring":
        return cls("pull" in arrays)


class Weights(dict[str, np.ndarray]):
    """Float32 arrays by name: just those that `spec` calls for. With no spec, there are none."""

    def __init__(self, spec: Any = None, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        super().__init__(arrays or {})
        self.spec = spec
        wanted = _shapes(spec) if spec else {}
        for name in self.keys() - wanted.keys():
            raise Unknown(f"this release knows no array {name!r} in a {getattr(spec, 'kind', '')}")
        for name, shape in wanted.items():
            if self[name].shape != shape:
                raise ValueError(f"{name} has the shape {self[name].shape}, and not {shape}")

    def __or__(self, changed: Any) -> "Weights":  # type: ignore[override]
        return Weights(self.spec, {**self, **changed})


@cache
def _shapes(spec: Any) -> Shapes:
    return spec.shapes()


def spec_to_data(spec: Any) -> dict[str, Any]:
    return {"kind": spec.kind, "version": spec.version, **vars(spec)}


def spec_from_data(kind: Any, data: dict[str, Any]) -> Any:
    """`kind` is the class that it must be of."""
    fields = {name: _tuples(value) for name, value in data.items()}
    if (found := (fields.pop("kind"), fields.pop("version"))) != (kind.kind, kind.version):
        raise Unknown("this release has no network of the kind {!r}, version {}".format(*found))
    for name in fields.keys() - kind.__dataclass_fields__.keys():
        raise Unknown(f"this release knows no {name!r} of a {kind.kind}")
    return kind(**fields)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
