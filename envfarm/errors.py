"""Errors whose message is written for the user. Each crosses the wire as its `code`."""

import linecache
import traceback
from collections.abc import Callable
from types import FrameType

MOST_FRAMES = 20  # of a traceback in a message
MOST_CAUSES = 3


class EnvfarmError(Exception):
    """The command line prints these without a traceback."""

    code = "error"


class UnknownEnv(EnvfarmError):
    """No env has this id, or the farm does not host it."""

    code = "unknown-env"


class NeedsArguments(EnvfarmError):
    """The env cannot be built until it is given more arguments."""

    code = "arguments"


class SimulatorFault(EnvfarmError):
    """The simulator raised, hung or died. On a farm, this ends the lease.

    The message's first line says it all in short. Others may give a traceback, and its output.
    """

    code = "fault"


class NeverStarts(SimulatorFault):
    """The simulator has failed at several starts in a row."""

    code = "never-starts"


class ProgramError(EnvfarmError):
    """The farm's own code raised, or that of a program beside the simulator. The env is sound."""

    code = "program"


class FarmUnreachable(EnvfarmError):
    """The farm does not answer, or the connection to it was lost."""

    code = "unreachable"


class FarmDraining(FarmUnreachable):
    """The farm is stopping, and took the lease back between two episodes."""

    code = "draining"


class Mismatch(FarmUnreachable):
    """The farm's protocol, or its env's fingerprint, is not the one expected."""

    code = "mismatch"


class KeyRefused(EnvfarmError):
    """The farm and the client do not hold the same key."""

    code = "key"


def from_code(code: str, message: str) -> EnvfarmError:
    faults, losses = (SimulatorFault, NeverStarts), (FarmUnreachable, FarmDraining)
    kinds = (UnknownEnv, NeedsArguments, KeyRefused, ProgramError, *faults, *losses)
    return next((kind for kind in kinds if kind.code == code), EnvfarmError)(message)


def summary(error: BaseException) -> str:
    """One line on an exception from a user's code: its type, its text and where it was raised."""
    text = _headline(error)
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or trace.tb_frame.f_code.co_filename.startswith("<"):
        return text
    file, line = trace.tb_frame.f_code.co_filename, trace.tb_lineno
    if text.endswith(": "):  # as after a bare `assert`
        text += f"`{linecache.getline(file, line).strip():.200}`"
    return f"{text} ({file}, line {line})"


def details(error: BaseException, shown: Callable[[FrameType], bool]) -> str:
    """Its traceback, of the last frames that are `shown`, and those of its causes."""
    lines: list[str] = []
    cause: BaseException | None = error
    for turn in range(MOST_CAUSES):
        if cause is None:
            break
        frames = [(frame, n) for frame, n in traceback.walk_tb(cause.__traceback__) if shown(frame)]
        stack = traceback.StackSummary.extract(iter(frames[-MOST_FRAMES:]))
        if frames or turn:
            lines.append("It came of:" if turn else "Its traceback, most recent call last:")
            lines += [line[:300] for line in "".join(stack.format()).splitlines()]
            lines.append(f"  {_headline(cause)}")
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    return "\n".join(lines)


def _headline(error: BaseException) -> str:
    try:
        text = " ".join(str(error)[:2000].split())
    except Exception:
        text = "its message cannot be read"
    return f"{type(error).__name__}: {text}"
