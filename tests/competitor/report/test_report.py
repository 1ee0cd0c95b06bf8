"""What a run says of itself: tables, films, advice and the report."""

import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import COUNTER, LEAKY, TARGET, TINY, fails, status, succeeds, training, wait_until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import competitor
from competitor.report import charts
from competitor.report.history import History, grouped
from competitor.report.writing import write_report
from competitor.runs import tables
from competitor.runs.advice import advise, another_machine

NAME = "<b>$x^$ & co"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    shared = TINY | {"steps": 300, "validate_interval": 100, "film": True}
    varied = {"a": {"seed": 0}, "b": {"seed": 1}, NAME: {"noise": 0.1}}
    return [competitor.train(LEAKY, folder / name, **shared | own) for name, own in varied.items()]


def test_validation_films_open_in_tensorboards_own_reader(runs):
    events = EventAccumulator(str(runs[0].path / "tensorboard"), {"images": 0}).Reload()
    films = events.Images("validate/film")
    assert [film.step for film in films] == [e.step for e in events.Scalars("validate/reward")]
    gif = Image.open(io.BytesIO(films[-1].encoded_image_string))
    assert (gif.format, gif.size, gif.n_frames) == ("GIF", (24, 16), 10)
    assert events.Scalars("validate/solved")[-1].value == 1


def test_an_env_that_cannot_be_filmed_says_so_once_and_trains_on(tmp_path, capsys):
    settings = TINY | {"steps": 60, "validate_interval": 20, "film": True, "discount": 0.5}
    run = competitor.train(COUNTER, tmp_path / "run", env_args={"fall_at": 3}, **settings)
    assert capsys.readouterr().out.count("could not be filmed") == 1
    last = tables.read(run.path / "validations.csv")[-1]
    assert (last["actor"], last["discounted_return"]) == (6, 1 + 2 / 2 + 3 / 4)
    write_report(run, tmp_path / "page.html")
    assert "There is no film" in (tmp_path / "page.html").read_text()


def test_a_table_that_went_through_a_spreadsheet_reads_the_same(runs, tmp_path):
    original = runs[0].path / "episodes.csv"
    heading, *rows = original.read_text().replace(",", ";").splitlines()
    heading = ";".join(name if "." in name else name.upper() for name in heading.split(";"))
    saved = "\r\n".join([heading, *(row.replace(".", ",") for row in reversed(rows)), ";;;", ""])
    (tmp_path / "episodes.csv").write_text(saved, "utf-8-sig", newline="")
    assert tables.read(tmp_path / "episodes.csv") == tables.read(original)
    assert len(rows) == runs[0].status()["episodes"]


def test_seeds_share_a_band_from_the_least_to_the_most(runs):
    assert [len(group.histories) for group in grouped([History(run) for run in runs])] == [2, 1]
    curves = [np.array([[0, 2], [0, 4]]), np.array([[1, 3], [6, 6]])]
    assert np.array(charts.band(curves)).tolist() == [[1, 2], [2, 4], [4, 5], [6, 6]]


@pytest.fixture(scope="module")
def page(runs):
    succeeds("competitor", "report", *(run.path for run in runs), cwd=runs[0].path.parent)
    return runs[0].path.parent / "report.html"


def test_the_page_stands_alone_and_keeps_the_users_text_as_text(page):
    text = page.read_text()
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', text)} == {"data:"}
    assert NAME not in text
    assert "&lt;b&gt;$x^$ &amp; co" in text
    differing = text.partition("Settings that differ")[2].partition("<details>")[0]
    assert sorted(re.findall(r"<tr><td>(\w+)", differing)) == ["noise", "seed"]


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="no chromium")
def test_a_real_browser_shows_every_chart_and_the_film(page, tmp_path):
    probe = """<script>onload = () => document.title = JSON.stringify([
        [...document.images].map(image => image.naturalWidth > 0),
        document.querySelector("video").videoWidth])</script>"""
    text = page.read_text().replace("default-src 'none';", "script-src 'unsafe-inline';")
    (tmp_path / "probed.html").write_text(text + probe)
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    quiet += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    browser = ["chromium", "--headless", *quiet.split(), f"--user-data-dir={tmp_path}/profile"]
    browser += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
        f"file://{tmp_path}/probed.html",
    ]
    shown = subprocess.run(browser, capture_output=True, text=True, timeout=120).stdout
    assert json.loads(re.search("<title>(.*?)</title>", shown)[1]) == [[True] * 5, 24]


def test_png_gives_the_curves_alone_and_no_other_file_is_overwritten(runs, tmp_path):
    succeeds("competitor", "report", "--png", runs[0].path, cwd=tmp_path)
    assert np.asarray(Image.open(tmp_path / "report.png").convert("L")).std() > 10
    (tmp_path / "report.html").write_text("mine")
    assert "is not a report" in fails("competitor", "report", runs[0].path, cwd=tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_live_run_can_be_read_while_it_saves_and_prunes(tmp_path):
    path = tmp_path / "run"
    with training(path, checkpoint_seconds=0.1, validate_interval=50, keep_snapshots=1) as trainer:
        first = wait_until(lambda: status(path).get("best_score") and status(path)["steps"])
        while status(path)["steps"] < first + 3000:
            assert competitor.load(path).act([0.5]).shape == (1,)
            assert not History(competitor.Run(path)).run.manifests()[1]
        write_report(path, tmp_path / "live.html", film=False)
        assert trainer.poll() is None
    assert "<td>running</td>" in (tmp_path / "live.html").read_text()


def test_status_tells_slow_simulators_from_a_slow_learner(tmp_path):
    slow = TINY | {"env_args": {"delay": 0.02}, "steps": 120, "warmup": 10, "validate_episodes": 0}
    waiting = competitor.train(TARGET, tmp_path / "a", **slow).status()
    assert waiting["limit"] == "simulators"
    assert "More --workers or farms would help" in waiting["advice"]
    assert waiting["another_machine"]["steps"] > 1.3
    assert "Another machine like these would give" in waiting["advice"]
    times = {"learning": 9, "collecting": 1, "simulating": 4, "idle": 16}
    limit, text = advise({"updates": 5, "recent_time": times}, reproducible=False)
    assert (limit, "wait for it 80% of the time" in text) == ("learner", True)
    on_gpu = {"updates": 5, "recent_time": times, "learner": "torch on cuda"}
    assert "a GPU" in text and "GPU" not in advise(on_gpu, reproducible=False).text


def test_status_gives_each_features_mean_and_spread_and_flags_the_constant(tmp_path):
    run = competitor.train(COUNTER, tmp_path / "a", steps=50, **TINY)
    [counted] = json.loads(succeeds("competitor", "status", run.path, "--features", "--json"))[
        "features"
    ]
    assert (counted["mean"], counted["std"]) == pytest.approx((5.5, np.arange(10).std()))
    assert not counted["constant"]
    run = competitor.train(COUNTER, tmp_path / "b", env_args={"fall_at": 1}, steps=20, **TINY)
    assert re.search(
        r"observation\[0\] +1 +0  constant",
        succeeds("competitor", "status", run.path, "--features"),
    )


@pytest.mark.parametrize(
    ("machines", "learning", "updates", "gain"),
    [
        (1, 0.1, 100, (2, 2)),  # the learner has time for twice as much
        (4, 0.1, 100, (1.25, 1.25)),
        (1, 0.75, 100, (2, 1.2)),  # it makes fewer updates for each step
        (1, 0.95, 50, (1, 1)),  # it already makes the fewest
    ],
)
def test_what_another_machine_adds_is_bounded_by_the_learner(machines, learning, updates, gain):
    times = {"learning": learning, "collecting": 0.05, "waiting": 0.95 - learning}
    summary = {"recent_time": times, "recent_work": {"steps": 100, "updates": updates}}
    found = another_machine(summary | {"machines": machines, "fewest_updates_per_step": 0.5})
    assert (found["steps"], found["updates"]) == gain
