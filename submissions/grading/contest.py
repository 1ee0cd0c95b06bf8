"""A contest, whatever the protocol: who may play, their attempts, and how each one ends."""

import hashlib
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gymnasium.spaces import Box, Discrete

from competitor.policy.task import Task
from competitor.workers.leases import Leases
from envfarm.envs.spaces import action_form, action_trouble
from envfarm.errors import EnvfarmError
from submissions.grading.attempt import Attempt, Refusal
from submissions.grading.scores import ABANDONED, FAULT, SCORED, TIMED_OUT, Scores
from submissions.protocols.values import plain
from submissions.rules import Clip

ANYONE = "anyone"  # the team, in a contest without tokens
REMEMBERED = 1000  # attempts that have ended, so that a late call is told how


@dataclass(frozen=True)
class Terms:
    task: Task
    seeds: range
    clip: Clip | None
    step_limit: float  # seconds from our answer to the client's next call
    attempts: int | None  # for each team


class Contest:
    """Safe to call from many threads. An attempt's lock is always taken before the contest's."""

    def __init__(
        self,
        terms: Terms,
        teams: dict[str, str] | None,
        leases: Leases,
        scores: Scores,
        say: Callable[[str], None],
    ) -> None:
        self.terms = terms
        # By digest, so that the time a lookup takes says nothing of a token.
        self._teams = {_digest(token): team for token, team in (teams or {}).items()}
        self._leases, self._scores, self._say = leases, scores, say
        self._attempts: dict[str, Attempt] = {}
        self._lock = threading.Lock()
        self._door = threading.Lock()  # attempts open one at a time, or a ration could be passed
        with leases.take(1)[0] as env:
            space = env.action_space
            box = isinstance(space, Box) and {"low": space.low, "high": space.high}
            self._task = {"observation": env.example_observation, "bounds": box or None}
            if isinstance(space, Discrete):
                self._task["choices"] = [int(space.n), int(space.start)]
            elif not (box or action_trouble(space)):
                self._task["form"] = action_form(space)

    def describe(self, token: Any) -> dict[str, Any]:
        """Lets a client check its token and its agent without spending an attempt."""
        team = self._team(token)
        self._refuse_if_spent(team)
        return plain(self._task | {"episodes": len(self.terms.seeds), "left": self._left(team)})

    def standings(self) -> list[dict[str, Any]]:
        with self._lock:
            return self._scores.standings()

    def open(self, token: Any) -> str:
        """The new attempt's id. With tokens, it takes the place of the team's last."""
        team, terms = self._team(token), self.terms
        with self._door:
            self._refuse_if_spent(team)
            for attempt in self._live():
                if self._teams and attempt.team == team:
                    with attempt.lock:
                        self._end(attempt, ABANDONED)
            try:
                env = self._leases.acquire()
            except EnvfarmError as error:
                self._say(f"No simulator for {team}. {error}")
                raise Refusal(503, "The grader has no simulator. Tell its operator.") from None
            if not env:
                raise Refusal(503, "Every simulator is in use. Try again soon; this did not count.")
            key = secrets.token_hex(16)
            with self._lock:
                self._attempts[key] = Attempt(team, env, terms.task, terms.seeds, terms.clip)
                for old in [k for k, a in self._attempts.items() if a.end][:-REMEMBERED]:
                    del self._attempts[old]
        return key

    def is_open(self, key: str) -> bool:
        return key in self._attempts and not self._attempts[key].end

    def touch(self, key: str) -> None:
        with self._turn(key):
            pass

    def reset(self, key: str) -> Any:
        with self._turn(key) as attempt:
            return attempt.reset()

    def step(self, key: str, action: Any) -> dict[str, Any]:
        with self._turn(key) as attempt:
            return attempt.step(action)

    def result(self, key: str) -> dict[str, Any]:
        with self._turn(key) as attempt:
            if not attempt.complete:
                played = f"{len(attempt.episodes)} of {len(self.terms.seeds)}"
                raise Refusal(409, f"Only {played} episodes are played. Reset, and play the rest.")
            return attempt.result()

    def close(self, key: str) -> None:
        with self._turn(key) as attempt:
            self._end(attempt, ABANDONED)

    def sweep(self) -> None:
        """End the attempts whose clients have fallen silent. Call it often."""
        for attempt in self._live():
            if attempt.lock.acquire(blocking=False):  # if not, the simulator is at work
                try:
                    self._expire(attempt)
                finally:
                    attempt.lock.release()

    @contextmanager
    def _turn(self, key: str) -> Iterator[Attempt]:
        if (attempt := self._attempts.get(key)) is None:
            raise Refusal(404, "There is no such attempt. Create one first.")
        with attempt.lock:
            self._expire(attempt)
            if attempt.end not in (None, SCORED):
                limit = f" after {self.terms.step_limit:g} s" * (attempt.end == TIMED_OUT)
                raise Refusal(410, f"This attempt is over: {attempt.end}{limit}.")
            try:
                yield attempt
            except EnvfarmError as error:
                self._say(str(error))  # which may show the operator's paths
                self._end(attempt, FAULT)
                raise Refusal(500, "The simulator failed. This attempt does not count.") from None
            attempt.heard = time.monotonic()
            if attempt.complete:  # at once, so that no team can hold a poor score back
                self._end(attempt, SCORED)

    def _expire(self, attempt: Attempt) -> None:
        if time.monotonic() - attempt.heard > self.terms.step_limit:
            self._end(attempt, TIMED_OUT)

    def _end(self, attempt: Attempt, end: str) -> None:
        if attempt.end:
            return
        attempt.env.rel()
        result = attempt.result()
        with self._lock:
            attempt.end = end
            try:
                self._scores.add({"team": attempt.team, "end": end, **result})
            except OSError as error:  # the contest goes on, and the score is printed
                self._say(f"Cannot write this to the scores: {error.strerror}. Make room.")
        if end == SCORED:
            self._say(f"{attempt.team}: {end} {result['score']:.6g}")
        else:
            self._say(f"{attempt.team}: {end} in episode {len(attempt.episodes) + 1}")

    def _live(self) -> list[Attempt]:
        with self._lock:
            return [attempt for attempt in self._attempts.values() if not attempt.end]

    def _team(self, token: Any) -> str:
        team = self._teams.get(_digest(str(token))) if self._teams else ANYONE
        if team is None or (self._teams and not isinstance(token, str)):
            raise Refusal(401, "No team has this token. Ask the grader's operator for yours.")
        return team

    def _left(self, team: str) -> int | None:
        if self.terms.attempts is None:
            return None
        live = sum(attempt.team == team for attempt in self._live())
        return max(self.terms.attempts - self._scores.used[team] - live, 0)

    def _refuse_if_spent(self, team: str) -> None:
        if self._left(team) == 0:
            raise Refusal(429, f"Team {team} has used all of its {self.terms.attempts} attempts.")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
