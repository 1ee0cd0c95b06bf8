"""Train DDPG and Actor-Critic-Ensemble agents on env farms, and play them back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from competitor.errors import CompetitorError, Interrupted
from competitor.moved import MOVES
from envfarm.moved import Forwarder

if TYPE_CHECKING:
    from competitor.ensembles.assembly import ensemble
    from competitor.ensembles.distillation import distill
    from competitor.evaluation.scoring import evaluate
    from competitor.runs.agent import Agent
    from competitor.runs.choice import load
    from competitor.runs.run import Run
    from competitor.training.launch import train

__all__ = [
    "Agent",
    "CompetitorError",
    "Interrupted",
    "Run",
    "distill",
    "ensemble",
    "evaluate",
    "load",
    "train",
]

# Imported on first use, so that `--help` is quick and only training pays for torch.
_LATE = {
    "Agent": "competitor.runs.agent",
    "Run": "competitor.runs.run",
    "distill": "competitor.ensembles.distillation",
    "ensemble": "competitor.ensembles.assembly",
    "evaluate": "competitor.evaluation.scoring",
    "load": "competitor.runs.choice",
    "train": "competitor.training.launch",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'competitor' has no attribute {name!r}")
    return getattr(import_module(_LATE[name]), name)


Forwarder(MOVES)
