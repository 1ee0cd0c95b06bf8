"""Says in words what limits a run, and what would help."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from competitor.runs.clock import SIMULATORS, TRAINER, shares

NOTABLE = 0.25  # a share of the time


class Advice(NamedTuple):
    limit: str | None  # "simulators", "learner" or "both", if it is known
    text: str


def advise(summary: Mapping[str, Any], reproducible: bool) -> Advice:
    if summary.get("trouble"):
        return Advice("simulators", f"It has no simulator. {summary['trouble']}")
    times = summary.get("recent_time", {})
    trainer, simulators = shares(times, TRAINER), shares(times, SIMULATORS)
    if not summary.get("updates"):
        return Advice(None, "It is still in its --warmup, so the agent has learnt nothing yet.")
    if not trainer["learning"]:
        return Advice(None, "It is too early to say: the learner has not been timed yet.")
    waiting, idle = trainer["waiting"], simulators["idle"]
    if waiting > NOTABLE:
        limit = "simulators"
        said = [
            f"The simulators limit it: the learner waits for them {waiting:.0%} of the time. "
            "More --workers or farms would help, or more --updates-per-step to use the wait."
        ]
        if idle > 2 * NOTABLE:
            cause = "--reproducible keeps them in step" if reproducible else "a link is slow or cut"
            said.append(f"They are idle {idle:.0%} of the time too, as when {cause}.")
    elif idle > NOTABLE:
        limit = "learner"
        said = [
            f"The learner limits it: the simulators wait for it {idle:.0%} of the time, so more "
            "of them would not help. Fewer --updates-per-step, a larger --run-ahead, a smaller "
            "--batch-size or --device cuda would."
        ]
    else:
        limit = "both"
        said = ["The learner and the simulators are both busy. A faster run needs more of both."]
    if limit != "learner" and simulators["validating"] > NOTABLE:
        share = simulators["validating"]
        said.append(f"Validation takes {share:.0%} of the simulators: raise --validate-interval.")
    if trainer["saving"] > NOTABLE / 2:
        said.append(
            f"Saving takes {trainer['saving']:.0%} of the time: raise --checkpoint-seconds."
        )
    return Advice(limit, " ".join(said))
