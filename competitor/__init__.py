"""Train DDPG and Actor-Critic-Ensemble agents on env farms, and play them back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from competitor.errors import CompetitorError

if TYPE_CHECKING:
    from competitor.methods.distillation import distill
    from competitor.policy.agent import Agent
    from competitor.training.assembly import ensemble
    from competitor.training.choice import load
    from competitor.training.evaluation import evaluate
    from competitor.training.launch import train
    from competitor.training.run import Run

__all__ = ["Agent", "CompetitorError", "Run", "distill", "ensemble", "evaluate", "load", "train"]

# Imported on first use, so that `--help` is quick and only training pays for torch.
_LATE = {
    "Agent": "competitor.policy.agent",
    "Run": "competitor.training.run",
    "distill": "competitor.methods.distillation",
    "ensemble": "competitor.training.assembly",
    "evaluate": "competitor.training.evaluation",
    "load": "competitor.training.choice",
    "train": "competitor.training.launch",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'competitor' has no attribute {name!r}")
    return getattr(import_module(_LATE[name]), name)
