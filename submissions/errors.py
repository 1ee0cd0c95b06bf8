"""Errors whose message is written for the user: the cause, then the fix."""

from importlib.util import find_spec

from competitor.errors import CompetitorError


class ExportError(CompetitorError):
    """An export cannot be made or played, or does not act as its agent does."""


class GraderError(CompetitorError):
    """A grader refused a call, did not answer, or answered with nonsense."""


class NotInstalled(CompetitorError):
    """An optional package is missing."""


def require(purpose: str, *packages: str) -> None:
    """Look for the packages without importing them."""
    if missing := [package for package in packages if find_spec(package) is None]:
        command = f"pip install {' '.join(missing)}"
        raise NotInstalled(f"{purpose} needs {' and '.join(missing)}. Install with: {command}")
