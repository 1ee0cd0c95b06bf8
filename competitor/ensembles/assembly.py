"""Builds one agent from several runs and snapshots, and chooses its members by validation."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from competitor.config.settings import MOST_MEMBERS, RunSettings
from competitor.errors import AgentError, SettingsError
from competitor.evaluation.arena import MAX_EPISODES, Arena, open_arena
from competitor.evaluation.trial import COLLAPSED, POISONED, Rating, validation_seeds
from competitor.policy.ace import Ensemble, Member
from competitor.runs.agent import Agent
from competitor.runs.choice import choose, lacking_wrappers, load_whole
from competitor.runs.run import Run
from competitor.settings import number
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile

Source = str | os.PathLike[str]


class Candidate(NamedTuple):
    label: str
    member: Member


def ensemble(
    sources: Source | Sequence[Source],
    out: Source,
    *,
    ace: int = 10,
    vote: str | None = None,
    episodes: int = 5,
    pick: str | int | None = None,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    workers: int | None = None,
    allow_mismatch: bool = False,
    say: Callable[[str], None] = lambda line: None,
) -> Agent:
    """Write an agent of at most `ace` actors to the new file `out`.

    An agent file offers its members. A run offers its `ace` best snapshots, or else its `pick`.
    """
    sources = [sources] if isinstance(sources, str | os.PathLike) else sources
    ace = number("--ace", ace, int, 1, MOST_MEMBERS)
    episodes = number("--episodes", episodes, int, 1, MAX_EPISODES)
    vote = vote and RunSettings(vote=vote).vote
    if not sources:
        raise SettingsError("Name one run or agent file at least.")
    if os.path.lexists(out):
        raise AgentError(f"{out} exists already. Choose another --out, or remove it.")
    first = choose(
        next(filter(os.path.isdir, sources), sources[0]), None, env, env_args, wrappers, whole=True
    )
    pipeline = first.agent.pipeline
    episodes += episodes % 2 * bool(pipeline.seats)  # as many in each seat
    candidates = _distinct(c for source in sources for c in _offers(source, pick, ace, first.agent))
    if len({bool(member.choice) for _, member in candidates}) > 1:
        raise AgentError(
            "Actors that propose actions cannot vote with networks that score each choice. "
            "Join only runs of one kind."
        )
    vote = vote or ("mean" if first.agent.policy.chooses else RunSettings.vote)
    with open_arena(first, pipeline, episodes, farm, key_file, workers, allow_mismatch) as arena:
        policy, score = select(arena, candidates, ace, vote, episodes, say)
    agent = Agent(pipeline, policy, first.task, score)
    agent.save(out)
    return agent


def select(
    arena: Arena,
    candidates: list[Candidate],
    most: int,
    vote: str,
    episodes: int,
    say: Callable[[str], None],
) -> tuple[Ensemble, float]:
    """The best actors that have not collapsed, halved for as long as their vote does harm."""

    def rate(members: list[Member]) -> Rating:
        trial = arena.play(Ensemble(members, vote), validation_seeds(episodes))
        if trial.score is None:
            say(f"Most episodes of the next ended in a fault. {trial.faults[-1]}")
        return trial.rating

    ratings = {}
    for label, member in candidates:
        ratings[member] = rate([member])
        say(f"{ratings[member].mean:10.5g}  {label}")
    ranked = sorted(ratings, key=lambda member: -ratings[member].mean)
    best = ratings[ranked[0]]
    if best.mean == -math.inf:
        raise AgentError("Most episodes of every actor ended in a fault. Mend the simulator first.")
    members = [member for member in ranked if not ratings[member].trails(best, COLLAPSED)]
    if collapsed := len(ranked) - len(members):
        say(f"Left out {collapsed} that scored far below the best.")
    members = members[:most]
    while len(members) > 1:
        if not Ensemble(members).critics:  # distilled actors, with nobody to judge them
            return Ensemble(members[:1], vote), best.mean
        together = rate(members)
        say(f"{together.mean:10.5g}  the best {len(members)} together")
        if not together.trails(best, POISONED):
            return Ensemble(members, vote), together.mean
        members = members[: (len(members) + 1) // 2]
    return Ensemble(members, vote), best.mean


def _offers(source: Source, pick: str | int | None, most: int, first: Agent) -> Iterable[Candidate]:
    if not os.path.isdir(source):
        agents = [load_whole(source)]
    elif pick is not None:
        agents = [load_whole(source, pick)]
    else:
        run = Run(source)
        stage = run.agent().stage
        newest_first = (agent for agent in _snapshots(run) if agent.stage == stage)
        agents = sorted(newest_first, key=lambda a: (a.score is None, -(a.score or 0)))[:most]
        agents = agents or [run.agent()]
    for agent in agents:
        if odd := lacking_wrappers(agent.task, first.task) or lacking_wrappers(
            first.task, agent.task
        ):
            raise AgentError(
                f"{source} cannot join the others: only some were trained behind {odd}. "
                "Members need the same wrappers."
            )
        for ours, theirs in zip(first.pipeline.to_data(), agent.pipeline.to_data(), strict=False):
            if ours != theirs:
                raise AgentError(
                    f"{source} cannot join the others: its stage {ours['stage']!r} differs. "
                    "Members need the same observations, actions, frame skip and window."
                )
        for member in agent.policy.members:
            yield Candidate(f"{Path(source)}, step {member.step}", member)


def _snapshots(run: Run) -> Iterable[Agent]:
    for step in reversed(run.snapshots):
        try:
            yield run.agent(step)
        except AgentError:
            if run.agent_path(step).exists():  # and was not just pruned by a live run
                raise


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    """An actor that is named twice gets one vote."""
    by_weights: dict[bytes, Candidate] = {}
    for candidate in candidates:
        arrays = sorted(candidate.member.arrays().items())
        by_weights.setdefault(b"".join(array.tobytes() for _, array in arrays), candidate)
    return list(by_weights.values())
