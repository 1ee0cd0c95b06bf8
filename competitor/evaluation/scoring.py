"""Scores an agent on seeded episodes, in parallel on a farm."""

import os
import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from competitor.config.settings import RunSettings
from competitor.errors import CompetitorError
from competitor.evaluation.arena import MAX_EPISODES, open_arena
from competitor.evaluation.contenders import Who, contender, results, seats_against, seeds_for
from competitor.figures import RATING, RETURN, of_kind
from competitor.rollout.actors import Actor, LookingAhead
from competitor.rollout.bout import SUCCEEDED, TIMED_OUT
from competitor.rollout.fit import names_of
from competitor.rollout.logbook import bind
from competitor.rollout.messages import Chunk
from competitor.rollout.opponents import Cast
from competitor.runs.choice import choose, labelled
from competitor.runs.recording import Recording, refuse_occupied
from competitor.runs.run import Run
from competitor.settings import number
from envfarm.envs.simulator import frame_rate
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile


def evaluate(
    source: str | os.PathLike[str],
    *,
    episodes: int = 10,
    seed: int = 0,
    pick: str | int | None = None,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    action_repeat: int | None = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    workers: int | None = None,
    allow_mismatch: bool = False,
    record: str | os.PathLike[str] | None = None,
    film: bool = True,
    player: str | None = None,
    opponent: Who | None = None,
    look_ahead: int | None = None,
) -> dict[str, Any]:
    """Play a run's agent, or an agent file, on the seeds from `seed` upwards, without noise.

    Lengths count simulator frames. Episodes that a fault cut short count only as `faults`.
    `env` and `wrappers` are as for `train`, and by default are those of training.
    `record` is a new folder for the whole episodes, and a `film` of how the worst ones ended.
    In a game, the `opponent` is by default its own scripted player, or else a random one.
    `look_ahead` is as in `Agent.looking_ahead`.
    """
    episodes = number("--episodes", episodes, int, 1, MAX_EPISODES)
    seed = number("--seed", seed, int, 0, 2**62)
    choice = choose(source, pick, env, env_args, wrappers, player)
    agent, who = choice.agent, None if opponent is None else contender(opponent)
    pipeline = replace(agent.pipeline, skip=action_repeat or agent.pipeline.skip)
    actor, choice = Actor(), choice._replace(label=labelled(choice.label, look_ahead))
    if look_ahead is not None:
        from competitor.rollout.lookahead import tries_for  # the twin

        actor = LookingAhead(tries=tries_for(choice.task, pipeline, agent.policy, look_ahead))
    if record is not None:
        refuse_occupied(Path(record))
    s = Run(source).current.run if os.path.isdir(source) else RunSettings()
    score_by = RETURN if s.score_by == RATING else s.score_by  # which takes a panel
    places = farm, key_file, workers, allow_mismatch
    with ExitStack() as held:
        arena = held.enter_context(open_arena(choice, pipeline, episodes, *places, s.shape))
        recording, keep = None, None
        if record is not None:
            names = [] if pipeline.pixels else names_of(arena.env, pipeline.layout)
            about = choice.label, choice.task.id, frame_rate(arena.env), names
            scoring = score_by, list(s.shape)
            recording = Recording(Path(record), pipeline, *about, arena.env.action_names, *scoring)
            keep = partial(_keep, recording)
            held.callback(recording.save)
        seeds = seeds_for(seats_against(who, arena.env) if who else [0, 1], seed, episodes)
        casts = dict.fromkeys(seeds, Cast(who)) if who else None
        trial = arena.play(
            agent.policy, seeds, score_by=score_by, keep=keep, casts=casts, actor=actor
        )
        game = arena.env.game
    if recording and recording.episodes and film:
        from competitor.evaluation import endings  # ffmpeg

        endings.film(recording, choice, who)
        recording.save()
    ends, returns = trial.episodes, trial.returns
    if not ends:
        raise CompetitorError(f"Every episode ended in a fault. The last: {trial.faults[-1]}")
    return {
        "agent": choice.label,
        "env": choice.task.id,
        "mean": statistics.fmean(returns),
        "std": statistics.pstdev(returns),
        "returns": returns,
        "lengths": [end.length for end in ends.values()],
        "seeds": list(ends),
        "falls": trial.falls,
        "successes": trial.count(SUCCEEDED),
        "timeouts": trial.count(TIMED_OUT),
        **({} if (solved := trial.mean_of("solved")) is None else {"solved": solved}),
        **({} if (ever := trial.share_ever_solved()) is None else {"ever_solved": ever}),
        **(
            {"tasks": {str(t): mean for t, mean in tasks.items()}}
            if (tasks := trial.by_task())
            else {}
        ),
        **(
            {"opponent": who.name if who else game["scripts"][0], **results(trial.games)}
            if game
            else {}
        ),
        "score_by": score_by,
        "score": statistics.fmean(trial.scores) if trial.scores else None,
        "scores": trial.scores,
        "info": of_kind("last.", means := trial.figures),
        "figures": means,
        "faults": len(trial.faults),
        "actors": agent.policy.actors,
        "critics": agent.policy.critics,
    }


def _keep(recording: Recording, seed: int, chunks: list[Chunk]) -> None:
    episode = {"seed": seed, "end": chunks[-1].end, "figures": chunks[-1].figures}
    recording.add(episode, bind(chunks))
