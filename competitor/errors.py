"""Errors whose message is written for the user: the cause, then the fix."""


class CompetitorError(Exception):
    """The command line prints these without a traceback."""

    damage = ""  # the cause alone, if it is that a stored file is missing or damaged


class SettingsError(CompetitorError, ValueError):
    """A setting is unknown, or its value is impossible."""


class RunError(CompetitorError):
    """A run folder is missing, damaged or in use."""


class AgentError(CompetitorError):
    """An agent file is missing or damaged, or does not fit the env."""


class Diverged(CompetitorError):
    """The learner's numbers are no longer finite."""


class Stuck(CompetitorError):
    """A run's simulators keep failing."""


class Interrupted(CompetitorError):
    """SIGTERM or SIGHUP ended a run, which was saved first."""

    def __init__(self, message: str, signal: int = 0) -> None:
        super().__init__(message)
        self.signal = signal
