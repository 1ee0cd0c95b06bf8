"""The file of a contest's scores. Its first line gives the terms, and each other one an attempt."""

import fcntl
import secrets
from collections import Counter
from typing import Any

from competitor import storage
from competitor.errors import SettingsError
from submissions.journal import Journal

SCORED, ABANDONED, TIMED_OUT, FAULT = "scored", "abandoned", "timed out", "fault"


class Scores:
    """Carries on from what the file holds. A `seed` of None in `terms` is the file's, or random."""

    def __init__(self, journal: Journal, terms: dict[str, Any]) -> None:
        self._journal = journal
        self.used: Counter[str] = Counter()
        self._best: dict[str, float] = {}
        path, fix = journal.path, "Choose another --scores."
        try:
            fcntl.flock(journal.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SettingsError(f"Another grader keeps its scores in {path}. {fix}") from None
        with storage.reading(path, SettingsError, fix):
            entries = journal.entries()
            first = next(entries, None)
            self._terms = dict(first["terms"]) if first else None
            for entry in entries:
                self._count(entry)
            # Not below 2,000,000, where contestants evaluate, rehearse and validate.
            seed = self._terms["seed"] if self._terms else 2_000_000 + secrets.randbelow(2**30)
        self.seed: int = seed if terms["seed"] is None else terms["seed"]
        self._wanted = terms | {"seed": self.seed}
        for name, value in self._wanted.items():
            if self._terms and self._terms.get(name) != value:
                raise SettingsError(
                    f"{path} holds a contest whose {name} is {self._terms.get(name)}, not {value}, "
                    f"so the scores would not compare. {fix}"
                )

    def add(self, entry: dict[str, Any]) -> None:
        self._count(entry)
        if self._terms is None:  # not sooner, so that a false start binds nobody
            self._journal.add({"terms": self._wanted})
            self._terms = self._wanted
        self._journal.add(entry)

    def standings(self) -> list[dict[str, Any]]:
        ranked = sorted(self._best, key=self._best.__getitem__, reverse=True)
        return [{"team": t, "best": self._best[t], "attempts": self.used[t]} for t in ranked]

    def _count(self, entry: dict[str, Any]) -> None:
        team = entry["team"]
        self.used[team] += entry["end"] != FAULT  # a team does not pay for the simulator's fault
        if entry["end"] == SCORED:
            score = float(entry["score"])
            self._best[team] = max(score, self._best.get(team, score))
