"""How long an exported Hopper agent takes to decide, as policy.py and as model.onnx.

Each form runs as a grader runs it: in a process of its own, on one thread, one observation at a
time. A figure is the median over real observations, in the quickest of several rounds.
"""

import statistics
from pathlib import Path

import measuring

import competitor
import submissions
from competitor.policy.ace import Ensemble
from competitor.runs.agent import Agent
from submissions.defaults import FORMS
from submissions.playing.player import Player
from submissions.playing.venue import Venue

STEPS, MEMBERS = 12_000, 10
OBSERVATIONS, ROUNDS = 200, 15


class Recorder:
    def __init__(self, agent: Agent) -> None:
        self.agent, self.reset, self.seen = agent, agent.reset, []

    def act(self, observation: object) -> object:
        self.seen.append(observation)
        return self.agent.act(observation)


def microseconds(agent: Agent, observations: list[object], folder: Path) -> dict[str, float]:
    agent.save(file := folder.with_suffix(".agent"))
    submissions.export(file, folder, overwrite=True)
    times = {}
    for form, name in FORMS.items():
        medians = []
        with Player(folder, form, agent.pipeline.layout) as player:
            for _ in range(ROUNDS):
                for observation in observations:
                    player.act(observation)
                medians.append(statistics.median(player.seconds[-len(observations) :]))
        times[name] = round(min(medians) * 1e6)
    return times


def main() -> None:
    out = measuring.parser(__doc__, "export").parse_args().out
    results = measuring.Results(out)
    words = "--stateless", "--steps", STEPS, "--validate-interval", 1000, "--ace", MEMBERS
    results.once(
        "training", measuring.train_afresh, measuring.env_id("Hopper"), out / "run", *words
    )
    ten = competitor.load(out / "run", "ensemble")
    members = ten.policy.members
    assert (ten.policy.actors, ten.policy.critics) == (MEMBERS, MEMBERS)
    with Venue(ten.task, ten.pipeline) as venue:
        venue.play(recorder := Recorder(ten), range(20))
    policies = {
        "one actor": Ensemble(members[-1:]),
        "ten by ten, mean": Ensemble(members, "mean"),
        "ten by ten, blend": Ensemble(members, "blend"),
    }
    for index, (name, policy) in enumerate(policies.items()):
        agent, seen = Agent(ten.pipeline, policy, ten.task), recorder.seen[:OBSERVATIONS]
        results.once(f"{name}/microseconds", microseconds, agent, seen, out / f"export-{index}")


if __name__ == "__main__":
    main()
