"""Starts a local grader, and runs it until it is interrupted."""

import ipaddress
import os
import socket
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from competitor.config.request import with_wrappers
from competitor.errors import SettingsError
from competitor.policy.task import Task
from competitor.workers.leases import Leases
from envfarm.net.address import Address, Farms
from envfarm.net.keys import KeyFile
from submissions import defaults
from submissions.grading.contest import Contest, Terms
from submissions.grading.over_http import HttpGrader
from submissions.grading.over_redis import RedisGrader
from submissions.grading.scores import Scores
from submissions.journal import Journal
from submissions.playing.venue import seed_range
from submissions.protocols.values import plain
from submissions.rules import Clip, checked_clip
from submissions.tokens import teams as read_teams


def serve(
    task: str,
    *,
    host: str | None = None,
    port: int | None = None,
    redis: str | None = None,
    tokens: str | os.PathLike[str] | None = None,
    scores: str | os.PathLike[str] = defaults.SCORES,
    attempts: int | None = None,
    episodes: int = defaults.CONTEST_EPISODES,
    seed: int | None = None,
    clip: Clip | None = None,
    step_limit: float = defaults.PATIENCE,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    allow_mismatch: bool = False,
    workers: int | None = None,
    say: Callable[[str], None] = print,
) -> None:
    """Grade attempts at the env `task`: over HTTP, or through the Redis server at `redis`."""
    if redis and (host or port is not None):
        raise SettingsError("With --redis, the address is that server's. Drop --host and --port.")
    if attempts and not tokens:
        raise SettingsError("--attempts counts by team, so it needs --tokens FILE.")
    played, clip = Task(task, with_wrappers(env_args, wrappers)), checked_clip(clip, task)
    seeds = seed_range(seed or 0, episodes)
    teams = read_teams(Path(tokens)) if tokens else None
    stated = {"task": task, "arguments": played.args, "episodes": len(seeds), "clip": clip}
    with ExitStack() as held:
        grader = RedisGrader(redis) if redis else _listen(host, port, guarded=bool(teams))
        held.enter_context(closing(grader))
        journal = held.enter_context(Journal(Path(scores), "scores"))
        kept = Scores(journal, plain(stated) | {"seed": None if seed is None else seeds.start})
        terms = Terms(played, seed_range(kept.seed, episodes), clip, step_limit, attempts)
        leases = held.enter_context(
            Leases(played, farm, key_file, workers, allow_mismatch=allow_mismatch)
        )
        contest = Contest(terms, teams, leases, kept, say)
        who = f"{len(set(teams.values()))} teams" if teams else "any token"
        say(f"Grading {task} on {grader.url}, {len(seeds)} episodes, for {who}. Scores: {scores}")
        grader.serve(contest)


def _listen(host: str | None, port: int | None, guarded: bool) -> HttpGrader:
    wanted = Address(
        (host or "127.0.0.1").strip("[]"), defaults.GRADER_PORT if port is None else port
    )
    try:
        found = socket.getaddrinfo(*wanted, type=socket.SOCK_STREAM)
        family, *_, (numeric, *_) = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if not guarded and not ipaddress.ip_address(numeric).is_loopback:
            raise SettingsError(
                f"Other machines could reach {wanted.host}, so the grader needs --tokens FILE, "
                "with `team,token` on each line."
            )
        return HttpGrader(family, str(numeric), wanted.port)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise SettingsError(
            f"Cannot listen on {wanted}: {cause}. Choose another --host or --port."
        ) from None
