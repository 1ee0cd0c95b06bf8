"""Completes a plan with what its simulators show: what to record, and what to tell the rollouts."""

from dataclasses import replace

from competitor.config import curriculum
from competitor.config.config import Config
from competitor.design import cautions
from competitor.design.combinations import (
    against_stalls,
    refuse_idle,
    refuse_impossible,
    suggestions,
)
from competitor.design.stages import Design, design, try_rewards, try_score
from competitor.errors import SettingsError
from competitor.figures import RETURN
from competitor.rollout import shaping
from competitor.rollout.bout import cut_at
from competitor.rollout.fit import names_of
from competitor.rollout.messages import Setup
from competitor.runs.record import Record
from competitor.settings import flag
from competitor.training.plan import Plan
from competitor.workers.leases import Leases
from envfarm.client.lease import LeasedEnv
from envfarm.net.fingerprint import differences, local_copy


def check_device(p: Plan, exists: bool, asked: bool) -> None:
    if exists:
        return
    if asked or not p.old:
        raise SettingsError(
            "--device cuda needs a GPU and a CUDA build of torch, and torch finds none. "
            "Use --device cpu."
        )
    p.config = p.config.resumed({"device": "cpu"})
    p.notes.append("The run was on a GPU, and torch finds none here. It goes on on the CPU.")


def settle(p: Plan, leases: Leases, envs: list[LeasedEnv]) -> tuple[Record, Setup]:
    env = envs[0]
    if p.old and p.pipeline:
        refuse_impossible(p.config, env, p.pipeline)
        pipeline, names, symmetry = p.pipeline, p.old.names, p.old.symmetry
        theirs = env.fingerprint
        if p.farm and (changed := differences(local_copy(p.task.id, theirs), theirs)):
            p.notes.append(
                f"This machine's copy of the env differs from the farms' in {', '.join(changed)}. "
                "Theirs is used."
            )
    else:
        pipeline, names, symmetry = _new(p, env, len(envs) if p.farm else 0)
    p.notes += cautions.about_herds(env, p.config)
    observed = [] if pipeline.pixels else names_of(env, pipeline.layout)
    setups = [
        Setup(
            pipeline,
            p.task.frame_limit,
            shaping.prepare(s.shape, s.shaper, observed),
            p.config.hindsight,
        )
        for s in p.config.stages(p.stage)
    ]
    if not p.old:
        leases.require(pipeline, envs)
        for stage, setup in enumerate(setups):
            same_env = not curriculum.env_args(p.config.run.stage[:stage])
            if same_env and (setup.shaping or setup.hindsight):
                try_rewards(env, setup)
        try_score(env, setups[0], p.config.run.score_by)
    known = env.fingerprint, p.origin, p.old.launches if p.old else [], p.stage
    return Record(p.task, pipeline, p.config, p.farm, p.home, names, symmetry, *known), setups[0]


def _is_as_registered(p: Plan) -> bool:
    """Whether its scores are the task's usual ones, and it starts from nothing."""
    s = p.config.run
    other = p.task.args or s.max_episode_length or s.stage or s.score_by != RETURN
    return not (other or p.origin or s.demonstrations or s.restart_unless)


def _new(p: Plan, env: LeasedEnv, workers: int) -> Design:
    chosen = {*p.given, *p.suggested}
    defaults = suggestions(p.task.id, env, p.config.run, chosen, workers) | p.suggested
    if _is_as_registered(p):
        defaults |= against_stalls(env)
    asked = p.config.values()
    # Commands from before there was an encoder may have these, and must keep working.
    flat = [name for name in ("averaging", "normaliser_steps") if name in p.given and asked[name]]
    if flat and defaults.pop("pixels", None) and "pixels" not in p.given:
        p.notes.append(f"{flag(flat[0])} does not suit an encoder, so pictures are flattened.")
    p.config = Config.of(p.given, defaults)
    if "action_repeat" not in chosen and p.config.run.action_repeat < asked["action_repeat"]:
        p.notes.append(
            "A run this long decides at every frame. For the preset's frame skip, add "
            f"--action-repeat {asked['action_repeat']}."
        )
    refuse_idle(p.config, p.given, bool(p.origin and p.origin["memory"]))
    designed = design(env, p.config, p.pipeline)
    p.notes += cautions.about_env(env, p.config, designed.pipeline)
    p.task = replace(p.task, frame_limit=cut_at(p.config.run.max_episode_length, env.time_limit))
    return designed
