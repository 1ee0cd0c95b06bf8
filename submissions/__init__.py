"""Export an agent, rehearse the grader, and submit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from submissions.errors import ExportError, GraderError

if TYPE_CHECKING:
    from submissions.exporting.folder import export
    from submissions.grading.service import serve
    from submissions.rehearsal import rehearse
    from submissions.sending.entry import Entry, Target
    from submissions.sending.submission import submit

__all__ = ["Entry", "ExportError", "GraderError", "Target", "export", "rehearse", "serve", "submit"]

# Imported on first use, so that `--help` is quick.
_LATE = {
    "Entry": "submissions.sending.entry",
    "Target": "submissions.sending.entry",
    "export": "submissions.exporting.folder",
    "rehearse": "submissions.rehearsal",
    "serve": "submissions.grading.service",
    "submit": "submissions.sending.submission",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'submissions' has no attribute {name!r}")
    return getattr(import_module(_LATE[name]), name)
