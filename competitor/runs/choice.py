"""From `RUN|AGENT` and its options to the agent meant, and the env to play it on."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from competitor.errors import AgentError
from competitor.runs.agent import Agent, Task
from competitor.runs.run import Run
from envfarm.envs import ids
from envfarm import limits


class Choice(NamedTuple):
    agent: Agent
    label: str  # which agent was taken, in words
    task: Task
    home: str | None  # the working folder in which the task's id makes sense
    step_timeout: float


def load(source: str | os.PathLike[str], pick: str | int | None = None) -> Agent:
    """The agent in a file, or a run's: `best`, `latest`, `ensemble` or a snapshot's step.

    By default a run gives its best validated agent, or its latest before any validation.
    """
    return _open(source, pick)[0]


def choose(
    source: str | os.PathLike[str],
    pick: str | int | None,
    env: str | None,
    env_args: Mapping[str, Any] | None,
) -> Choice:
    agent, label, run = _open(source, pick)
    # In a curriculum, each agent has the arguments of its own stage.
    task = replace(run.task, args=agent.task.args) if run else agent.task
    if env:
        # Arguments belong to their env, though its file may have moved.
        same = ids.split(env)[1] == ids.split(task.id)[1]
        task = replace(task, id=env, args=task.args if same else {})
    elif not run and ":" in task.id:
        raise AgentError(
            f"{source} was trained on {task.id!r}, and an agent file alone never causes an import. "
            "If you trust that code, name it with --env."
        )
    task = replace(task, args=task.args | dict(env_args or {}))
    home = run.home if run and not env else None
    step_timeout = run.config.run.step_timeout if run else limits.STEP_TIMEOUT
    return Choice(agent, label, task, home, step_timeout)


def _open(source: str | os.PathLike[str], pick: str | int | None) -> tuple[Agent, str, Run | None]:
    path = Path(source)
    if path.is_dir():
        run = Run(path)
        name = str(pick).lower() if pick is not None else run.default_pick
        agent = run.agent(name)
        return agent, f"{'snapshot' if name.isdigit() else name} of {path}: {agent}", run
    if not path.is_file():
        raise AgentError(f"There is no run or agent file at {path}. Check the path.")
    if pick is not None:
        raise AgentError(
            f"{path} is one agent, so there is nothing to --pick. Name its run instead."
        )
    agent = Agent.read(path)
    return agent, f"{path}: {agent}", None
