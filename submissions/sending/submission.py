"""What every submission does: check first, send once, and keep the record."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from importlib.metadata import EntryPoint, entry_points
from itertools import count
from pathlib import Path
from typing import Any

from competitor.errors import CompetitorError, RunError, SettingsError
from competitor.runs.choice import Choice, choose, labelled, load
from competitor.runs.run import Run
from competitor.settings import number
from envfarm import limits
from envfarm.envs import ids
from envfarm.envs.ids import PLAYER
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile
from submissions import tokens
from submissions.defaults import MAX_EPISODES, MAX_SEED, PATIENCE
from submissions.exporting.manifest import checksum
from submissions.journal import Journal
from submissions.sending.entry import Entry, Target

GROUP = "competitor.targets"
TARGETS = {
    "http": "submissions.sending.osim:OverHttp",
    "https": "submissions.sending.osim:OverHttp",
    "redis": "submissions.sending.osim:OverRedis",
    "myochallenge": "submissions.sending.myochallenge:MyoChallenge",
}


def submit(
    source: str | os.PathLike[str],
    to: str,
    *,
    dry_run: bool = False,
    token_file: str | os.PathLike[str] | None = None,
    task: str | None = None,
    phase: int = 1,
    year: int | None = None,
    email: str | None = None,
    timeout: float = PATIENCE,
    episodes: int | None = None,
    seed: int = 0,
    pick: str | int | None = None,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    action_repeat: int | None = None,
    look_ahead: int | None = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    allow_mismatch: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> dict[str, Any] | None:
    """Send a run's agent, or an agent file, to a target. Returns its line of the record.

    A dry run makes every check, writes nothing, and returns None.
    """
    kind, path = _target(to), Path(source)
    if year is not None and to.partition("://")[0].lower() in TARGETS.keys() - {"redis"}:
        raise SettingsError("Only a grader at redis:// differs by its year. Leave out --year.")
    token = tokens.own_token(token_file, kind.token_variable)
    if path.is_file():
        # Its env is chosen only if needed: a grader that describes its task makes that needless.
        agent = load(path, pick, (env_args or {}).get(PLAYER))
        chosen, label = None, f"{path}: {agent}"
    else:
        chosen = choose(path, pick, env, env_args, wrappers)
        agent, label = chosen.agent, chosen.label
    agent = agent.repeating(action_repeat).looking_ahead(look_ahead)
    label = labelled(label, look_ahead)

    def choice() -> Choice:
        return (chosen or choose(path, pick, env, env_args, wrappers))._replace(agent=agent)

    entry = Entry(
        agent=agent,
        source=path,
        choice=choice,
        to=to,
        token=token,
        task=task,
        env=env if isinstance(env, str) else None,
        phase=number("--phase", phase, int, 0),
        year=None if year is None else number("--year", year, int, 2017, 9999),
        email=email,
        timeout=number("--timeout", timeout, float, 0.01, limits.MAX_TIMEOUT),
        seed=number("--seed", seed, int, 0, MAX_SEED),
        episodes=None if episodes is None else number("--episodes", episodes, int, 1, MAX_EPISODES),
        farm=farm,
        key_file=key_file,
        allow_mismatch=allow_mismatch,
        say=lambda text: say(tokens.hide(text, token)),
    )
    try:
        target = kind(entry)
        say(f"Took {label}.")
        if behind := ", ".join(agent.task.wrappers):
            entry.say(
                f"Warning: the agent was trained behind {behind}, and a submission carries no "
                "wrapper. Unless the grader has the same, it will score differently there."
            )
        target.check()
        if dry_run:
            say("Dry run: every check passed, and nothing was submitted.")
            return None
        return _send(target, entry, label)
    except CompetitorError as error:  # a grader may quote the token back
        error.args = (tokens.hide(str(error), token),)
        raise error from None


def _send(target: Target, entry: Entry, label: str) -> dict[str, Any]:
    base = _record_place(entry.source)
    # All that could fail to be written is opened before the attempt is.
    with Journal(base.with_name(base.name + ".jsonl"), "submission") as record:
        folder = _new_folder(base)
        entry.agent.save(copy := folder / "submitted.agent")  # the run's own will be replaced
        line = {
            "to": _without_password(entry.to),
            "agent": label,
            "sha256": checksum(copy.read_bytes()),
            "folder": f"{base.name}/{folder.name}",
            "status": "interrupted",
        }
        try:
            line |= {"status": "sent", **target.send(folder)}
        except Exception as error:
            line |= {"status": "failed", "error": tokens.hide(str(error), entry.token)}
            raise
        finally:
            record.add(line)
    entry.say(f"Recorded in {record.path}, with its files in {folder}.")
    return line


def _target(to: str) -> type[Target]:
    known = {name: EntryPoint(name, value, GROUP) for name, value in TARGETS.items()}
    known |= {point.name.lower(): point for point in entry_points(group=GROUP)}
    name = to.partition("://")[0].lower()
    if name not in known:
        raise SettingsError(
            f"There is no target {_without_password(name)!r}.{ids.suggest(name, known)} "
            f"Give a URL such as http://HOST:PORT, or one of: {', '.join(known)}."
        )
    try:
        return known[name].load()
    except (ImportError, AttributeError) as error:
        raise CompetitorError(
            f"The target {name} cannot be loaded: {error}. Reinstall it."
        ) from None


def _without_password(url: str) -> str:
    return re.sub(r"(^|(?<=://))[^/]*@", "", url)


def _record_place(source: Path) -> Path:
    """In the run, even if one of its files was named; or else beside the agent file."""
    for folder in [source] if source.is_dir() else source.absolute().parents[:2]:
        try:
            run = Run(folder)
        except RunError:
            continue
        if folder in (source, source.absolute().parent) or source.stem.isdecimal():
            return run.path / "submissions"
    return source.with_name(source.name + ".submissions")


def _new_folder(base: Path) -> Path:
    stamp = datetime.now(UTC).strftime("%Y%m%d-%H%M%S")
    for turn in count(1):
        try:
            (folder := base / (stamp if turn == 1 else f"{stamp}-{turn}")).mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder
