"""What a report says of a sweep: its finals, its trials, and which settings matter."""

from pathlib import Path
from typing import Any

from competitor import storage
from competitor.errors import RunError
from competitor.experiments.space import Choice, Space
from competitor.experiments.study import RESULT, Study, TrialState, open_study, read_file
from competitor.experiments.survey import written
from competitor.figures import short
from competitor.report import charts, markup
from competitor.tagged import untagged

_MARKS = {
    TrialState.COMPLETE: ("o", "C0", "complete"),
    TrialState.PRUNED: ("x", "C3", "stopped early"),
}


def sections(folder: Path) -> tuple[markup.Sections, list[Path]]:
    """And the folders whose curves belong beside them: the winner's, and the base's."""
    found: dict[str, list[str]] = {}
    shown: list[Path] = []
    if (file := folder / RESULT).exists():
        with storage.reading(file, RunError, "Delete it, and give the sweep's command again."):
            result = storage.read_json(file, "sweep result")
        found["The winner, on fresh seeds"] = _finals(result)
        names = dict.fromkeys((result["winner"], "base"))
        shown = [path for name in names if (path := folder / "finals" / name).is_dir()]
    with open_study(folder, Space(untagged(read_file(folder)["table"]))) as study:
        rows = [
            [
                t.number,
                t.user_attrs.get("outcome", "unfinished"),
                written(study.space.values(t.params)),
            ]
            for t in sorted(study.trials(), key=_rank)
            if t.params
        ]
        found["Trials"] = [
            markup.chart(_trials, study, "Scores against each setting"),
            markup.table(["trial", "outcome", "settings"], rows),
        ]
        shares = study.importances()
    found["Which settings matter"] = [
        markup.chart(_importances, shares, "Each setting's importance") if shares else "",
        markup.text(
            "How far the best third of the trials gathers in each setting's range, by PED-ANOVA. "
            "With under twenty trials it is a rough guide."
            if shares
            else "Too few trials have completed to say."
        ),
    ]
    return found, shown


def _rank(trial: Any) -> tuple[bool, float]:
    return trial.state != TrialState.COMPLETE, -(trial.value or 0)


def _finals(result: dict[str, Any]) -> list[str]:
    rows = [
        [
            *(name, short(one["iqm"]), " to ".join(map(short, one["interval"]))),
            ", ".join("failed" if score is None else short(score) for score in one["scores"]),
            written(one["settings"]) or "the file's own",
        ]
        for name, one in result["finals"].items()
    ]
    return [
        markup.text(f"The best is {result['winner']}. {result['verdict']}"),
        markup.table(["finalist", "IQM", "95% interval", "scores", "settings"], rows),
    ]


def _trials(figure: charts.Figure, study: Study) -> None:
    varied = study.space.varied
    grid = charts.panels(figure, len(varied) + 1, sharey=True)
    for axes, name in zip(grid, ["", *varied], strict=True):
        one = varied.get(name)
        for state, (marker, colour, label) in _MARKS.items():
            trials = [trial for trial in study.trials(state) if trial.value is not None]
            places = [t.params[name] if one else t.number for t in trials]
            if isinstance(one, Choice):
                places = [one.examples.index(place) for place in places]
            elif one:
                places = [one.value(place) for place in places]
            scores = [trial.value or 0 for trial in trials]
            axes.plot(places, scores, marker, color=colour, alpha=0.7, label="" if one else label)
        if isinstance(one, Choice):
            labels = [charts.clipped(str(value), 12) for value in one.examples]
            axes.set_xticks(range(len(labels)), labels, rotation=30 * (len("".join(labels)) > 20))
            axes.set_xlim(-0.5, len(labels) - 0.5)
        elif one and one.log:
            axes.set_xscale("log") if one.sign > 0 else axes.set_xscale("symlog", linthresh=one.low)
            axes.set_xlim(*sorted([one.value(one.low / 1.2), one.value(one.high * 1.2)]))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("{x:.2g}" if one.high < 10 * one.low else "")
        elif not one:
            axes.locator_params(axis="x", integer=True)
        axes.set(title=charts.clipped(name or "Score, by trial", 26))
        axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2)


def _importances(figure: charts.Figure, shares: dict[str, float]) -> None:
    figure.set_figheight(0.7 + 0.3 * len(shares))
    axes = figure.subplots()
    axes.barh(range(len(shares)), list(shares.values()), 0.7)
    axes.set_yticks(range(len(shares)), [charts.clipped(name) for name in shares])
    axes.set(xlim=(0, 1), ylim=(len(shares) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(charts.PercentFormatter(1))
