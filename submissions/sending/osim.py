"""Plays an agent against an osim-rl grader, which holds the simulator."""

from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from tqdm import tqdm

from competitor.figures import short
from competitor.rollout.fit import check_fit
from envfarm.envs import ids
from envfarm.envs.layout import LayoutError
from submissions.errors import GraderError
from submissions.journal import Journal
from submissions.protocols.values import numbered, plain, quoted
from submissions.sending.entry import Entry
from submissions.sending.http_client import HttpClient
from submissions.sending.redis_client import RedisClient
from submissions.sending.transcript import Transcript

_YEARS = {"OsimRun-v0": 2017, "OsimProsthetics-v0": 2018}  # of each task's competition


class _Osim:
    token_variable: ClassVar[str] = "OSIM_TOKEN"

    def __init__(self, entry: Entry, client: HttpClient | RedisClient) -> None:
        self._entry, self._client = entry, client
        self._returns: list[float] = []
        self._place = "the start"

    def check(self) -> None:
        """Against the grader's own task if it will describe it, or else the agent's env."""
        entry = self._entry
        entry.say(f"Calling the grader at {self._client.url}.")
        try:
            with closing(self._client):
                task = self._client.describe()
        except GraderError as error:
            variable = f" No token was given: set ${self.token_variable}, or give --token-file."
            hint = variable * (entry.token is None and "token" in str(error))
            raise GraderError(f"{error}{hint} No attempt was opened.") from None
        match task:
            case {"observation": observation, "bounds": bounds, "episodes": int(episodes)}:
                actions = task.get("form") or _space(bounds, task.get("choices"))
                check_fit(entry.agent.pipeline, numbered(observation), actions)
                left = (
                    "" if task.get("left") is None else f" Attempts left: {quoted(task['left'])}."
                )
                entry.say(f"The agent fits the grader's task, of {episodes} episodes.{left}")
                if entry.episodes:
                    entry.try_out()
            case _:
                entry.try_out()

    def send(self, folder: Path) -> dict[str, Any]:
        path = folder / "transcript.jsonl"
        with Journal(path, "transcript") as journal, closing(self._client):
            try:
                score = self._play(Transcript(journal, self._entry.token))
            except GraderError as error:
                cause = f"{error} The call was not repeated, since the grader may have acted on it."
            except LayoutError as error:
                self._client.give_up()
                cause = f"The agent cannot read the grader's observation. {error}"
            except KeyError as error:
                cause = f"The grader's answer has no {error}."
            except KeyboardInterrupt:
                self._entry.say(f"Interrupted at {self._place}. The transcript is in {path}.")
                self._client.give_up()
                raise
            else:
                self._entry.say(f"The grader's score: {score:.6g}")
                return {"score": score, "returns": self._returns}
        raise GraderError(f"Stopped at {self._place}. {cause} The transcript is in {path}.")

    def _play(self, transcript: Transcript) -> float:
        observation = self._client.create(transcript)
        while not _is_empty(observation):
            self._episode(observation, len(self._returns) + 1)
            self._place = f"the reset after episode {len(self._returns)}"
            observation = self._client.reset()
        self._place = "the request for the score"
        return _number(self._client.finish(), "score")

    def _episode(self, observation: Any, count: int) -> None:
        agent, total, steps, done = self._entry.agent, 0.0, 0, False
        agent.reset()
        # On a terminal only, and only if the episode is slow enough to need it.
        with tqdm(
            desc=f"Episode {count}", unit=" steps", leave=False, disable=None, delay=1
        ) as bar:
            while not done:
                steps += 1
                self._place = f"step {steps} of episode {count}"
                reply = self._client.step(plain(agent.act(numbered(observation))))
                observation, done = reply["observation"], reply["done"]
                total += _number(reply["reward"], "reward")
                bar.update()
        self._returns.append(total)
        self._entry.say(f"Episode {count}: return {short(total)} in {steps} steps.")


class OverHttp(_Osim):
    def __init__(self, entry: Entry) -> None:
        env_id = entry.task or _task_id(entry)
        super().__init__(entry, HttpClient(entry.to, entry.token, env_id, entry.timeout))


class OverRedis(_Osim):
    def __init__(self, entry: Entry) -> None:
        year = entry.year or _YEARS.get(_task_id(entry), 2019)
        super().__init__(entry, RedisClient(entry.to, entry.token, entry.timeout, year))


def _task_id(entry: Entry) -> str:
    """`--env` names the grader's task only if it is a competition's, and not a local stand-in."""
    played = ids.split(entry.env or entry.agent.task.id)[1]
    return played if played in _YEARS else ids.split(entry.agent.task.id)[1]


def _is_empty(observation: Any) -> bool:
    """Not merely falsy: 0 is an observation."""
    return observation is None or observation is False or observation in ([], {}, "")


def _number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise GraderError(f"The grader's {name} is {quoted(value)}, which is not a number.")
    return float(value)


def _space(bounds: Any, choices: Any) -> Box | Discrete | str:
    match choices:
        case [int(count), int(start)] if 0 < count < 2**31 and abs(start) < 2**31:
            return Discrete(count, start=start)
    try:
        return Box(
            np.array(bounds["low"], float), np.array(bounds["high"], float), dtype=np.float64
        )
    except (TypeError, ValueError, LookupError):
        return "actions of another kind"
