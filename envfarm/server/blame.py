"""Says whose error an exception in a worker is, by the code that it passed through."""

import sys
from traceback import walk_tb
from types import FrameType

from envfarm.envs.layout import LayoutError
from envfarm.envs.simulator import Simulator
from envfarm.errors import EnvfarmError, ProgramError, SimulatorFault, details, summary

# These raise for whoever called them wrongly.
_LIBRARIES = {"envfarm", "gymnasium", "msgpack", "numpy", *sys.stdlib_module_names}


def blame(error: BaseException, simulator: Simulator | None) -> EnvfarmError:
    """`simulator` is None while it is being built."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    callers = [package for package in map(_package, frames) if package not in _LIBRARIES]
    modules = {type(layer).__module__ for layer in simulator.layers} if simulator else set()
    # The simulator's own code begins inside a call to it, or else in a module of its classes.
    starts = (
        place
        for place, frame in enumerate(frames)
        if (isinstance(frame.f_locals.get("self"), Simulator) and _package(frame) == "envfarm")
        or (frame.f_globals.get("__name__") in modules and _package(frame) not in _LIBRARIES)
    )
    start = 0 if simulator is None else next(starts, None)
    if start is not None or isinstance(error, LayoutError):
        ours = set(frames[:start])
        trace = details(error, lambda frame: frame not in ours and _package(frame) != "envfarm")
        return SimulatorFault(f"The simulator raised {summary(error)}\n{trace}".strip())
    said = f"raised {summary(error)}"
    trace = details(error, lambda _: True)
    if len(set(callers)) > 1:  # such as a reward shaper, whose failures a run outlives
        return SimulatorFault(f"`{callers[-1]}`, a plug-in beside the simulator, {said}\n{trace}")
    owner = callers[0] if callers else "envfarm"
    return ProgramError(
        f"The code of `{owner}` on the farm {said}. The error is its own, and not the env's: "
        f"report it to its authors.\n{trace}"
    )


def _package(frame: FrameType) -> str:
    spec = frame.f_globals.get("__spec__")  # which names a module that runs as `__main__` too
    return str(spec.name if spec else frame.f_globals.get("__name__")).partition(".")[0]
