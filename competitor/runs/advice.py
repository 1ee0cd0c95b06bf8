"""Says in words what limits a run, and what would help."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from competitor.runs.clock import SIMULATORS, TRAINER, shares

NOTABLE = 0.25  # a share of the time


class Advice(NamedTuple):
    limit: str | None  # "simulators", "learner" or "both", if it is known
    text: str


WORTH = 1.1  # the least gain for which another machine is said to help


def another_machine(summary: Mapping[str, Any]) -> dict[str, float] | None:
    """The factors by which one more like the present ones would raise steps and updates a second.

    The simulators would give that much more, if the trainer can collect it and still make the
    fewest updates that its pace allows. The rest of its time goes to further updates.
    """
    trainer, work = shares(summary.get("recent_time", {}), TRAINER), summary.get("recent_work", {})
    if not (trainer["learning"] and work.get("steps") and work["updates"] and summary["machines"]):
        return None
    needed = summary["fewest_updates_per_step"] * work["steps"] / work["updates"]
    most = 1 / (trainer["learning"] * min(needed, 1) + trainer["collecting"] + trainer["saving"])
    steps = max(min(1 + 1 / summary["machines"], most), 1)
    left = 1 - trainer["collecting"] * steps - trainer["saving"]
    return {"steps": round(steps, 2), "updates": round(min(steps, left / trainer["learning"]), 2)}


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
        on_gpu = "on cuda" in summary.get("learner", "")  # where a batch's size matters little
        others = "" if on_gpu else " So would a smaller --batch-size, or for a big body a GPU."
        said = [
            f"The learner limits it: the simulators wait for it {idle:.0%} of the time, so more of "
            f"them would not help. Fewer --updates-per-step or a larger --run-ahead would.{others}"
        ]
    else:
        limit = "both"
        said = ["The learner and the simulators are both busy. A faster run needs more of both."]
    if (gain := another_machine(summary)) and (limit != "learner" or gain["steps"] < WORTH):
        said.append(
            f"Another machine like these would give about {gain['steps']:.1f} times the steps a "
            f"second, and {gain['updates']:.1f} times the updates."
            if gain["steps"] >= WORTH
            else f"Another machine would add about {gain['steps'] - 1:.0%} to its speed."
        )
        if summary.get("capped") and gain["steps"] >= WORTH:
            said.append("For that, raise --workers too.")
    if limit != "learner" and simulators["acting"] > NOTABLE and summary.get("could_batch"):
        said.append(f"Acting takes {simulators['acting']:.0%} of them: raise --envs-per-worker.")
    if limit != "learner" and simulators["validating"] > NOTABLE:
        share = simulators["validating"]
        said.append(f"Validation takes {share:.0%} of the simulators: raise --validate-interval.")
    if trainer["saving"] > NOTABLE / 2:
        said.append(
            f"Saving takes {trainer['saving']:.0%} of the time: raise --checkpoint-seconds."
        )
    return Advice(limit, " ".join(said))
