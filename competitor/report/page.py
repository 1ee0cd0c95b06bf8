"""The report as one HTML file. It has no script, and loads nothing from anywhere."""

import base64
from collections.abc import Iterable, Sequence
from datetime import timedelta
from html import escape
from typing import Any, NamedTuple

from competitor.figures import short
from competitor.report import charts
from competitor.report.history import Group, History, differing

MARK = '<meta name="generator" content="competitor report">'
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2.2rem }
img { width: 100% } video { width: 480px; max-width: 100% } p { color: #4a5568 }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #e2e8f0 }
summary { cursor: pointer; margin-top: 1rem }
"""


class Film(NamedTuple):
    caption: str
    mp4: bytes = b""  # empty if there is none, and the caption then says why


def page(groups: list[Group], film: Film | None) -> str:
    histories = [history for group in groups for history in group.histories]
    title = escape(", ".join(dict.fromkeys(history.run.task.id for history in histories)))

    def chart(kind: charts.Chart, text: str) -> str:
        return (
            f'<img alt="{text}" src="{_inline("image/svg+xml", charts.draw(kind, groups, "svg"))}">'
        )

    bands = "Runs that differ only by seed share a line, their mean, in a band from least to most."
    sections = {
        "Return": [_text(bands)] * (len(groups) < len(histories))
        + [chart(charts.returns, "Return against steps and against time")],
        "Ensemble and critic": [
            chart(charts.validations, "The ensemble against the actor, and Q against the return"),
            _text(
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
        "Where the time went": [
            chart(charts.time_spent, "Shares of the trainer's time and of the simulators'"),
            *(_text(f"{history.name}: {history.status['advice']}") for history in histories),
        ],
        "Faults by farm": [_faults(histories)],
        "Settings that differ": _settings(histories),
        **({"The best agent": _film(film)} if film else {}),
    }
    body = "\n".join(f"<h2>{name}</h2>\n{''.join(parts)}" for name, parts in sections.items())
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{MARK}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{title}</h1>\n{_runs(histories)}\n{body}\n</body></html>\n"
    )


def _runs(histories: list[History]) -> str:
    def row(name: str, s: dict[str, Any]) -> list[Any]:
        best = "-" if s.get("best_score") is None else f"{short(s['best_score'])}"
        counts = [f"{s[count]:,}" for count in ("steps", "episodes", "faults")]
        return [name, s["state"], *counts, timedelta(seconds=round(s["seconds"])), best]

    heading = ["run", "state", "steps", "episodes", "faults", "time", "best validation"]
    return _table(heading, (row(history.name, history.status) for history in histories))


def _faults(histories: list[History]) -> str:
    rows = []
    for history in histories:
        by_farm = dict(history.status.get("faults_by_farm", {}))
        by_farm["not recorded"] = history.status["faults"] - sum(by_farm.values())
        rows += [[history.name, farm, count] for farm, count in by_farm.items() if count]
    return _table(["run", "farm", "faults"], rows) if rows else _text("There were none.")


def _settings(histories: list[History]) -> list[str]:
    def table(names: Iterable[str]) -> str:
        rows = ([name, *(h.settings.get(name, "-") for h in histories)] for name in names)
        return _table(["setting", *(history.name for history in histories)], rows)

    names = differing(histories)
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
    commands = _table(["run", "time", "command", "versions"], launches)
    return [
        table(names) if names else _text("None." if histories[1:] else "There is only one run."),
        f"<details><summary>All settings</summary>{everything}</details>",
        f"<details><summary>Commands and versions</summary>{commands}</details>",
    ]


def _film(film: Film) -> list[str]:
    video = f'<video controls loop muted src="{_inline("video/mp4", film.mp4)}"></video>'
    return [video] * bool(film.mp4) + [_text(film.caption)]


def _table(heading: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>\n"

    lines = line("th", heading) + "".join(line("td", row) for row in rows)
    return f'<div class="wide"><table>{lines}</table></div>'


def _text(words: str) -> str:
    return f"<p>{escape(words)}</p>"


def _inline(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
