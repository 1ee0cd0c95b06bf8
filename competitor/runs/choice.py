"""From `RUN|AGENT` and its options to the agent meant, and the env to play it on."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from competitor import zoo
from competitor.config.request import with_wrappers
from competitor.errors import AgentError
from competitor.policy.task import Task
from competitor.runs.agent import Agent
from competitor.runs.relocation import relocated
from competitor.runs.run import Run
from envfarm.envs import handed, ids


class Choice(NamedTuple):
    agent: Agent
    label: str  # which agent was taken, in words
    task: Task
    home: str | None  # the working folder in which the task's id makes sense
    step_timeout: float


def load(
    source: str | os.PathLike[str], pick: str | int | None = None, player: str | None = None
) -> Agent:
    """The agent in a file, or a run's: `best`, `latest`, `ensemble` or a snapshot's step.

    By default a run gives its best validated agent, or its latest before any validation.
    In a game whose roles differ, it is that of `player`, or of the first.
    """
    return load_whole(source, pick).seat(player)


def load_whole(source: str | os.PathLike[str], pick: str | int | None = None) -> Agent:
    """As it is stored: in a game, for both roles at once."""
    return _open(source, pick)[0]


def choose(
    source: str | os.PathLike[str],
    pick: str | int | None,
    env: Any,
    env_args: Mapping[str, Any] | None,
    wrappers: Any = None,
    player: str | None = None,
    whole: bool = False,
) -> Choice:
    """The `whole` of a game's agent plays both roles, and takes no `player`."""
    from competitor.tasks.presets import as_scored, patience  # Gymnasium, which `load` does without

    agent, label, run = _open(source, pick)
    given = with_wrappers(env_args, wrappers)
    if not whole:
        agent = agent.seat(given.pop(ids.PLAYER, player))
    if ids.PLAYER in agent.task.args:
        given[ids.PLAYER] = agent.task.args[ids.PLAYER]
        label += f", as {given[ids.PLAYER]}"
    task, home = agent.task, None
    if run:  # in a curriculum, each agent has the arguments of its own stage
        task, home, notes = relocated(run, run.path)
        task = replace(task, args=with_wrappers(agent.task.args, task.wrappers or None))
        label = ". ".join([label, *(note.rstrip(".") for note in notes if not env)])
    if env:
        env = handed.id_of(env)
        # What a program hands over in place of an id has its arguments built in.
        built = handed.is_handed(env) and not handed.is_handed(task.id)
        kept = is_same_env(env, task.id) and not built
        args = {key: value for key, value in task.args.items() if kept or key == ids.WRAPPERS}
        task, home = replace(task, id=env, args=args), None
    for codes, named, option in (
        ([task.id], env, "--env"),
        (task.wrappers, ids.WRAPPERS in given, "--wrapper"),
    ):
        if not (run or named or all(map(is_harmless, codes))):
            raise AgentError(
                f"{source} was trained on {' '.join(map(repr, codes))}, and an agent file alone "
                f"never causes an import. If you trust that code, name it with {option}."
            )
    task = replace(task, args=as_scored(task.id, task.args) | given)
    step_timeout = run.config.run.step_timeout if run else patience(task.id)
    return Choice(agent, label, task, home, step_timeout)


def labelled(label: str, look_ahead: int | None) -> str:
    return label if look_ahead is None else f"{label}, with --look-ahead {look_ahead}"


def is_same_env(first: str, second: str) -> bool:
    """Its file may have moved, and a factory need not have a name."""
    return ids.split(first)[1] == ids.split(second)[1] or any(
        map(handed.is_handed, (first, second))
    )


def lacking_wrappers(trained: Task, other: Task) -> str:
    """The names of those that only the first has."""
    names = [ids.split(code)[1] for code in other.wrappers]
    return ", ".join(code for code in trained.wrappers if ids.split(code)[1] not in names)


def is_harmless(code_id: str) -> bool:
    """Whether a file may name it: it imports nothing that this program has not chosen."""
    return ":" not in code_id or handed.is_held(code_id)


def _open(source: str | os.PathLike[str], pick: str | int | None) -> tuple[Agent, str, Run | None]:
    path = zoo.locate(source)
    if path.is_dir():
        run = Run(path)
        name = str(pick).lower() if pick is not None else run.default_pick
        agent = run.agent(name)
        return agent, f"{'snapshot' if name.isdigit() else name} of {path}: {agent}", run
    if not path.is_file():
        raise AgentError(f"There is no run or agent file at {path}. Check the path.")
    if pick is not None:
        raise AgentError(
            f"{source} is one agent, so there is nothing to --pick. Name its run instead."
        )
    agent = Agent.read(path)
    return agent, f"{source}: {agent}", None
