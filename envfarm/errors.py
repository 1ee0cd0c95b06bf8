"""Errors whose message is written for the user. Each crosses the wire as its `code`."""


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
    """The simulator raised, hung or died. On a farm, this ends the lease."""

    code = "fault"


class NeverStarts(SimulatorFault):
    """The simulator has failed at several starts in a row."""

    code = "never-starts"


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
    kinds = (UnknownEnv, NeedsArguments, KeyRefused, *faults, *losses)
    return next((kind for kind in kinds if kind.code == code), EnvfarmError)(message)


def summary(error: BaseException) -> str:
    """One line on an exception from a user's code: its type, its text and where it was raised."""
    text = f"{type(error).__name__}: {error}"[:2000]
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or trace.tb_frame.f_code.co_filename.startswith("<"):
        return text
    return f"{text} ({trace.tb_frame.f_code.co_filename}, line {trace.tb_lineno})"
