"""Where the modules of earlier releases are now."""

from envfarm.moved import into

_RENAMED = {
    "agents": "",
    "agents.algorithms": "learners.registry learners.algorithm",
    "agents.choice_settings": "learners.dqn learners.soft_q learners.distral learners.pg",
    "agents.ddpg": "learners.ddpg.update",
    "agents.ddpg_settings": "learners.ddpg",
    "agents.distral": "learners.distral.update",
    "agents.dqn": "learners.dqn.update",
    "agents.fused": "learners.ddpg.fused",
    "agents.pg": "learners.pg.update",
    "agents.soft_q": "learners.soft_q.update",
    "memory.mirror": "learners.device_copy",
    "methods": "",
    "methods.exploration": "rollout.actors",
    "playback": "rollout.playback rollout.bout",
    "policy.agent": "runs.agent",
    "tasks.fit": "rollout.fit",
    "training.design": "design.stages",
    "training.evaluation": "evaluation.scoring",
    "training.metrics": "monitoring.curves",
    "training.rollout": "rollout.program rollout.messages rollout.bout",
    "training.run": "runs.run runs.lock",
    "training.settings": "config.settings config.config",
    "training.signals": "monitoring.stopping",
}

MOVES = {
    **into(
        "competitor",
        "competitor.agents",
        learners="adam encoder graphs learner settings stack values",
    ),
    **into(
        "competitor",
        "competitor.methods",
        config="curriculum",
        design="probing selection",
        ensembles="distillation",
        memory="symmetry",
        rollout="hindsight patterns shaping",
    ),
    **into(
        "competitor",
        "competitor.training",
        config="request",
        design="combinations preview",
        ensembles="assembly",
        evaluation="arena trial validation",
        memory="scales",
        monitoring="journal progress",
        rollout="watchers",
        runs="advice checkpoints choice clock features recovery tables",
        workers="crew lane leases recruiter",
    ),
    **{
        f"competitor.{old}": [f"competitor.{place}" for place in new.split()]
        for old, new in _RENAMED.items()
    },
}
