"""Maps actions from [-1, 1] to an env's own units. Self-contained: it needs NumPy alone."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

MOST_COMBINATIONS = 4096


class ActionScale:
    """A side with no bound ends 2 from the other side, or at -1 and 1 where neither has one.

    `groups` has, for each of the env's actions, which of the policy's values drives it.
    """

    def __init__(self, low: Any, high: Any, dtype: Any = np.float32, groups: Any = None) -> None:
        low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
        self.low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
        self.high = np.where(np.isfinite(high), high, self.low + 2)
        self.dtype = np.dtype(dtype)
        self.size = self.low.size
        self.groups = None if groups is None else np.array(groups, int)
        if self.groups is not None:
            self.size = len(used := np.unique(self.groups))
            if self.groups.shape != (self.low.size,) or (used != np.arange(self.size)).any():
                raise ValueError("its groups do not fit its actions")
        self._middle = self.high / 2 + self.low / 2
        self._reach = self.high / 2 - self.low / 2
        self._unit = bool(
            self.dtype.kind == "f" and (self.low == -1).all() & (self.high == 1).all()
        )

    def __call__(self, action: Any) -> np.ndarray:
        """A new array within the bounds. Under bounds of [-1, 1], valid actions keep their bits."""
        array = np.asarray(action)
        if array.size != self.size:
            raise ValueError(f"The action has {array.size} values, but the env takes {self.size}.")
        return self._scaled(self.spread(array.ravel()).reshape(self.low.shape))

    def each(self, actions: np.ndarray) -> list[np.ndarray]:
        """Of [count, size]."""
        scaled = self._scaled(self.spread(actions).reshape(len(actions), *self.low.shape))
        return list(scaled) if self.low.ndim else list(map(np.asarray, scaled))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From [..., size] to a value for each of the env's actions."""
        return values if self.groups is None else values[..., self.groups]

    def _scaled(self, array: np.ndarray) -> np.ndarray:
        if self._unit and array.dtype.kind == "f":
            return np.asarray(np.minimum(np.maximum(array, -1), 1))
        scaled = np.minimum(np.maximum(self._middle + self._reach * array, self.low), self.high)
        return np.asarray(scaled if self.dtype.kind == "f" else scaled.round(), self.dtype)

    def to_data(self) -> dict[str, Any]:
        bounds = {"low": self.low.tolist(), "high": self.high.tolist(), "dtype": self.dtype.name}
        return bounds if self.groups is None else bounds | {"groups": self.groups.tolist()}


class ActionChoice:
    """For discrete actions: a value for each of `size` choices, of which the highest is taken."""

    def __init__(self, size: int, start: int = 0, dtype: Any = np.int64) -> None:
        if size < 1:
            raise ValueError("it has no action to choose")
        self.size = size
        self.dtype = np.dtype(dtype)
        self.low, self.high = np.array(start), np.array(start + size - 1)

    @property
    def table(self) -> np.ndarray:
        """[size, 1]: the number that each choice stands for."""
        return self.low + np.arange(self.size)[:, None]

    def __call__(self, action: Any) -> Any:
        array = np.asarray(action)
        if array.size != self.size:
            raise ValueError(f"The action has {array.size} values, for {self.size} choices.")
        return self.dtype.type(self.low + array.argmax())

    def to_data(self) -> dict[str, Any]:
        return {"size": self.size, "start": int(self.low), "dtype": self.dtype.name}


class ActionTable:
    """A value for each row of `table`, of which the highest is taken."""

    def __init__(self, table: np.ndarray) -> None:
        self.table, self.size = table, len(table)

    def __call__(self, action: np.ndarray) -> np.ndarray:
        return self.table[action.argmax()]


class ActionParts:
    """For actions of several parts. A `form` has one of these keys:

    `box`, the data of an `ActionScale`; `choices`, the `low`, `high` and `dtype` of an array of
    whole numbers; `tuple`, a list of forms; `dict`, forms by key.

    With `joint` there is a value for each combination of choices. Otherwise each part, and each
    of an array's choices, has its own values in turn. Keys are taken in sorted order.
    """

    def __init__(self, form: dict[str, Any], joint: bool) -> None:
        self.form, self.joint = form, joint
        self.pieces: list[Any] = list(_pieces(form))
        self.low = numbers_of([piece.low for piece in self.pieces])
        self.high = numbers_of([piece.high for piece in self.pieces])
        self.discrete = all(isinstance(piece, ActionChoice) for piece in self.pieces)
        if joint:
            every = itertools.product(
                *(piece.table[:, 0] for piece in self.pieces if self.discrete)
            )
            rows = list(itertools.islice(every, MOST_COMBINATIONS + 1))
            if not self.discrete or len(rows) > MOST_COMBINATIONS:
                raise ValueError("its actions are not a few combinations of choices")
            self.pieces = [ActionTable(np.array(rows))]
        self.size = sum(piece.size for piece in self.pieces)
        self._alike = "choices" in form and not joint and len({p.size for p in self.pieces}) == 1
        if self._alike:
            self._first = np.array(form["choices"]["low"], form["choices"]["dtype"])

    def __call__(self, action: Any) -> Any:
        if (array := np.ravel(action)).size != self.size:
            raise ValueError(f"The action has {array.size} values, but the env takes {self.size}.")
        if self._alike:  # such as buttons, which one pass decides
            chosen = self._first + array.reshape(*self._first.shape, -1).argmax(-1)
            return chosen.astype(self._first.dtype)
        numbers = numbers_of([piece(array[span]) for piece, span in spans(self)])
        return assemble(self.form, iter(numbers))

    def to_data(self) -> dict[str, Any]:
        return {"form": self.form, "joint": self.joint}


Actions = ActionScale | ActionChoice | ActionParts


def spans(actions: Actions) -> Iterator[tuple[Any, slice]]:
    """Each `ActionScale`, or choice with a `table`, and which of the policy's values are its."""
    start = 0
    for piece in actions.pieces if isinstance(actions, ActionParts) else [actions]:
        yield piece, slice(start, start := start + piece.size)


def numbers_of(action: Any) -> np.ndarray:
    """All that an action holds, as one float64 vector."""
    if isinstance(action, Mapping):
        action = [action[key] for key in sorted(action)]
    if isinstance(action, list | tuple) and action:
        return np.concatenate([numbers_of(part) for part in action])
    return np.asarray(action, float).ravel()


def assemble(form: dict[str, Any], numbers: Iterator[float]) -> Any:
    """The inverse of `numbers_of`."""
    [(kind, inner)] = form.items()
    if kind == "dict":
        return {key: assemble(inner[key], numbers) for key in sorted(inner)}
    if kind == "tuple":
        return tuple(assemble(part, numbers) for part in inner)
    array = np.fromiter(numbers, float, np.size(inner["low"])).reshape(np.shape(inner["low"]))
    return array.astype(inner["dtype"]) if kind == "box" else array.astype(inner["dtype"])[()]


def _pieces(form: dict[str, Any]) -> Iterator[ActionScale | ActionChoice]:
    [(kind, inner)] = form.items()
    if kind == "box":
        yield ActionScale(**inner)
    elif kind == "choices":
        for low, high in zip(np.ravel(inner["low"]), np.ravel(inner["high"]), strict=True):
            yield ActionChoice(int(high) - int(low) + 1, int(low))
    elif kind in ("dict", "tuple"):
        for part in [inner[key] for key in sorted(inner)] if kind == "dict" else inner:
            yield from _pieces(part)
    else:
        raise ValueError(f"this release has no actions of the kind {kind!r}; upgrade competitor")
