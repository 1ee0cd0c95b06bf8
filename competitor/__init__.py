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
    from competitor.experiments.comparison import compare
    from competitor.experiments.matches import match, tournament
    from competitor.experiments.seeds import train_seeds
    from competitor.experiments.survey import list_runs
    from competitor.experiments.sweeping import sweep
    from competitor.runs.agent import Agent
    from competitor.runs.choice import load
    from competitor.runs.run import Run
    from competitor.training.launch import train

__all__ = [
    "Agent",
    "CompetitorError",
    "Interrupted",
    "Run",
    "compare",
    "distill",
    "ensemble",
    "evaluate",
    "list_runs",
    "load",
    "match",
    "sweep",
    "tournament",
    "train",
    "train_seeds",
]

# Imported on first use, so that `--help` is quick and only training pays for torch.
_LATE = {
    "Agent": "competitor.runs.agent",
    "Run": "competitor.runs.run",
    "compare": "competitor.experiments.comparison",
    "distill": "competitor.ensembles.distillation",
    "ensemble": "competitor.ensembles.assembly",
    "evaluate": "competitor.evaluation.scoring",
    "list_runs": "competitor.experiments.survey",
    "load": "competitor.runs.choice",
    "match": "competitor.experiments.matches",
    "sweep": "competitor.experiments.sweeping",
    "tournament": "competitor.experiments.matches",
    "train": "competitor.training.launch",
    "train_seeds": "competitor.experiments.seeds",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'competitor' has no attribute {name!r}")
    return getattr(import_module(_LATE[name]), name)


Forwarder(MOVES)
