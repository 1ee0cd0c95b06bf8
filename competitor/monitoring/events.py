"""What the loop tells its listeners. Each has only the methods that it wants:

on_episode, on_validation, on_fault, on_note, on_turn   an event of that name, from below
on_tick, on_save, on_close                              a `Turn`: twice a second, or at those times
on_figures                                              `Figures` that a listener has logged
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from competitor.errors import SettingsError
from competitor.runs.agent import Agent

CALLBACK = "callback"  # as a reason to stop
NAMES = ("episode", "validation", "fault", "note", "turn", "tick", "save", "close", "figures")


@dataclass
class Event:
    step: int  # decisions in the run so far
    logged: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    def log(self, name: str, value: float) -> None:
        """Add a point to a curve of your own, at this step."""
        self.logged[name] = float(value)


@dataclass
class Episode(Event):
    """A training episode. Users' callbacks hear only of whole ones."""

    reward: float  # the real return
    length: int  # simulator frames
    info: dict[str, Any]  # the env's, at the last frame
    end: str  # "fell", "succeeded" or "timed out"; or the kind of fault that cut it short
    shaped_return: float
    seed: int
    exploration: str
    noise: float
    farm: str
    task: int | None = None  # among several
    figures: dict[str, float] = field(default_factory=dict)  # by the names that --score-by takes
    opponent: str | None = None  # in a game


@dataclass
class Validation(Event):
    score: float | None  # of the snapshot; None if most of its episodes faulted
    agent: Agent  # the snapshot
    ensemble: float | None
    best: float | None
    figures: dict[str, float | None]  # q, discounted_return, solved, stuck, and the episodes' means
    by_task: dict[int, float]
    film: dict[str, Any] | None = None  # as a `Camera` notes it
    results: dict[str, dict[str, int]] = field(default_factory=dict)  # against each of a panel


@dataclass
class Fault(Event):
    cause: str  # one line, and perhaps details below it
    farm: str


@dataclass
class Note(Event):
    text: str
    urgent: bool = False  # said even by a quiet run


@dataclass
class Turn(Event):
    updates: int
    figures: dict[str, float]  # of the learner's last update
    best: float | None  # in validation


@dataclass
class Figures(Event):
    figures: dict[str, float]


class Listeners:
    """A listener that returns False asks the run to stop: one of ours, for its `reason`.

    A user's callback then hears no more. If it raises, the exception waits in `error`.
    """

    def __init__(self, callbacks: Any = ()) -> None:
        self.rules: list[Any] = []  # ours, for the whole run
        self.stage: list[Any] = []  # and for the present stage
        self.reasons: set[str] = set()
        self.error: BaseException | None = None
        self._callbacks = _checked(callbacks)

    def emit(self, name: str, event: Event, to_callbacks: bool = True) -> None:
        for listener in (*self.stage, *self.rules):
            if (method := getattr(listener, f"on_{name}", None)) and method(event) is False:
                self.reasons.add(listener.reason)
        for callback in self._callbacks if to_callbacks else ():
            if (method := getattr(callback, f"on_{name}", None)) and self._stops(method, event):
                self.reasons.add(CALLBACK)
                self._callbacks = [other for other in self._callbacks if other is not callback]
        if event.logged and name != "figures":
            self.emit("figures", Figures(event.step, event.logged))

    def _stops(self, method: Any, event: Event) -> bool:
        try:
            answer = method(event)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            self.error = self.error or error
            return True
        return answer is False or answer is np.False_


def _checked(callbacks: Any) -> list[Any]:
    several = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    known = {f"on_{name}" for name in NAMES}
    for one in several:
        methods = {name for name in dir(one) if name.startswith("on_")}
        for method in methods - known:
            for meant in get_close_matches(method, known - methods, 1, 0.75):
                raise SettingsError(
                    f"A callback's {method} would never be called. Name it {meant}."
                )
        if isinstance(one, type | str | dict) or (
            (methods or callable(one)) and not methods & known
        ):
            raise SettingsError(
                f"The callback {one!r:.80} would never be called. Give an object, and not a class "
                "or a function, with a method such as `on_episode` or `on_validation`."
            )
    return several
