"""Every call to a grader and its answer, written as it happens."""

import json
from collections.abc import Callable
from typing import Any

from submissions.errors import GraderError
from submissions.journal import Journal
from submissions.tokens import hide


class Transcript:
    def __init__(self, journal: Journal, token: str | None) -> None:
        self._journal = journal
        self._token = token

    def call(self, name: str, request: Any, send: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Call `send`, once. A call with no answer is kept too."""
        outcome: dict[str, Any] = {"error": "interrupted"}
        try:
            outcome = {"reply": send()}
            return outcome["reply"]
        except GraderError as error:
            outcome = {"error": str(error)}
            raise
        finally:
            line = {"call": name, "request": request, **outcome}
            leaks = self._token and json.dumps(self._token)[1:-1] in json.dumps(line)
            self._journal.add(self._hidden(line) if leaks else line)

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._hidden(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._hidden(item) for item in value]
        return hide(value, self._token) if isinstance(value, str) else value
