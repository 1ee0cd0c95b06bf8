"""Each named feature's mean and spread, as of a run's last checkpoint."""

from typing import Any

from competitor.errors import RunError
from competitor.memory.scales import Moments
from competitor.runs.recovery import recover
from competitor.runs.run import Run


def features(run: Run) -> list[dict[str, Any]]:
    if run.pipeline.pixels:
        raise RunError(f"{run.path} learns from pictures, which have no named features.")
    moments = Moments(run.pipeline.size, 0)
    if found := recover(run, None):
        moments.sums[:] = found.arrays["scales.observations"]
    if not moments.sums[0, 0]:
        fix = "Ask again after its next save." if run.config.run.normaliser_steps else ""
        raise RunError(
            f"{run.path} has saved no observation statistics. "
            + (fix or "With --normaliser-steps 0 it gathers none.")
        )
    columns = run.names, moments.mean, moments.deviation, moments.moved
    return [
        {"name": name, "mean": float(mean), "std": float(deviation), "constant": not moved}
        for name, mean, deviation, moved in zip(*columns, strict=True)
    ]
