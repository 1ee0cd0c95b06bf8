"""What a report says of runs."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from competitor.experiments.survey import differing
from competitor.figures import short
from competitor.report import charts, games, markup
from competitor.report.history import Group, History
from competitor.runs.diagnosis import diagnose


class Film(NamedTuple):
    caption: str
    mp4: bytes = b""  # empty if there is none, and the caption then says why


def sections(groups: list[Group], film: Film | None) -> markup.Sections:
    histories = [history for group in groups for history in group.histories]

    def chart(kind: charts.Chart, words: str) -> str:
        return markup.chart(kind, groups, words)

    figures = []
    if count := len(charts.figure_names(groups)):
        rest = f" The tables have {count - charts.MOST_FIGURES} more." * (
            count > charts.MOST_FIGURES
        )
        figures = [
            chart(charts.figures, "Each figure against steps"),
            markup.text(f"Means in validation. info and shape are sums over an episode.{rest}"),
        ]
    diseases = [
        markup.text(f"{h.name}: {d.text}") for h in histories for d in diagnose(h.run, h.status)
    ]
    bands = "Runs that differ only by seed share a line, their mean, in a band from least to most."
    found = {
        "Runs": [_runs(histories)],
        "What may be wrong": diseases,
        "Return": [markup.text(bands)] * (len(groups) < len(histories))
        + [chart(charts.returns, "Return against steps and against time")],
        "Checks": _checks(histories),
        "Games": games.section(histories),
        "Ensemble and critic": [
            chart(charts.validations, "The ensemble against the actor, and Q against the return"),
            markup.text(
                "Q and the discounted return are means along the validation episodes. "
                "Where Q is well above the return, the critic expects too much."
            ),
        ],
        "Episodes": [chart(charts.episodes, "Episode lengths against steps")]
        + (
            [chart(charts.tasks, "Training return on each task")]
            if any(h.tasks for h in histories)
            else []
        ),
        "Figures": figures,
        "Where the time went": [
            chart(charts.time_spent, "Shares of the trainer's time and of the simulators'"),
            *(markup.text(f"{history.name}: {history.status['advice']}") for history in histories),
        ],
        "Faults by farm": [_faults(histories)],
        "Settings that differ": _settings(histories),
        **({"The best agent": _film(film)} if film else {}),
    }
    return {name: parts for name, parts in found.items() if parts}


def _runs(histories: list[History]) -> str:
    def row(name: str, s: dict[str, Any]) -> list[Any]:
        best = "-" if s.get("best_score") is None else f"{short(s['best_score'])}"
        counts = [f"{s[count]:,}" for count in ("steps", "episodes", "faults")]
        return [name, s["state"], *counts, timedelta(seconds=round(s["seconds"])), best]

    heading = ["run", "state", "steps", "episodes", "faults", "time", "best validation"]
    return markup.table(heading, (row(history.name, history.status) for history in histories))


def _checks(histories: list[History]) -> list[str]:
    rows = [
        [
            *(history.name, f"{row['steps']:,}", " ".join(history.run.config.run.check)),
            *(short(v) for v in (row["here"], row["there"], row["there"] - row["here"])),
        ]
        for history in histories
        for row in history.checks
    ]
    heading = ["run", "snapshot", "checked with", "return without", "return with", "gap"]
    return [markup.table(heading, rows)] if rows else []


def _faults(histories: list[History]) -> str:
    rows = []
    for history in histories:
        by_farm = dict(history.status.get("faults_by_farm", {}))
        by_farm["not recorded"] = history.status["faults"] - sum(by_farm.values())
        rows += [[history.name, farm, count] for farm, count in by_farm.items() if count]
    return (
        markup.table(["run", "farm", "faults"], rows) if rows else markup.text("There were none.")
    )


def _settings(histories: list[History]) -> list[str]:
    def table(names: Iterable[str]) -> str:
        rows = ([name, *(h.settings.get(name, "-") for h in histories)] for name in names)
        return markup.table(["setting", *(history.name for history in histories)], rows)

    names = differing([history.settings for history in histories])
    everything = table(dict.fromkeys(name for history in histories for name in history.settings))
    launches = (
        [
            history.name,
            launch["time"],
            launch["command"],
            ", ".join(map(" ".join, launch["versions"].items())),
        ]
        for history in histories
        for launch in history.run.launches
    )
    commands = markup.table(["run", "time", "command", "versions"], launches)
    return [
        table(names)
        if names
        else markup.text("None." if histories[1:] else "There is only one run."),
        f"<details><summary>All settings</summary>{everything}</details>",
        f"<details><summary>Commands and versions</summary>{commands}</details>",
    ]


def _film(film: Film) -> list[str]:
    return [markup.video(film.mp4)] * bool(film.mp4) + [markup.text(film.caption)]
