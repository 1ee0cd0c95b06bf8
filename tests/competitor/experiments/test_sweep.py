import json
import os
import signal
import tomllib

import psutil
import pytest
from support import TARGET, all_gone, fails, started, succeeds, wait_until

import competitor
from competitor.errors import RunError, SettingsError
from competitor.experiments.space import Space

optuna = pytest.importorskip("optuna")

BASE = f"""env = "{TARGET}"
steps = 450
validate-interval = 150
validate-episodes = 2
warmup = 50
hidden = 32
batch-size = 32
discount = 0.5
actor-lr = 1e-9
workers = 1
"""


def write(folder, own, vary):
    (file := folder / "sweep.toml").write_text(f"{BASE}[sweep]\n{own}\n[sweep.vary]\n{vary}\n")
    return file


def trials(folder):
    [name] = optuna.get_all_study_names(url := f"sqlite:///{folder}/sweep.db")
    return optuna.load_study(study_name=name, storage=url).trials


def test_a_sweep_survives_signals_and_bad_trials_and_names_what_beats_the_base(toy_farm, tmp_path):
    # The bonus only moves scores, so far that one must be stopped early.
    vary = 'actor-lr = [3e-3]\n"env-args.bonus" = [0, -0.5, -1, -90, "<b>"]'
    file, out = write(tmp_path, "trials = 5\nseeds = 2\nfinalists = 1", vary), tmp_path / "a b?"
    file.write_text(file.read_text().replace("workers = 1", "workers = 3"))  # so one at a time
    words = "sweep", file, "--out", out, "--farm", toy_farm
    ended = {}
    for number in (signal.SIGKILL, signal.SIGINT):
        with started("competitor", *words) as process:
            line = next(line for line in process.stdout if "): scored" in line)
            family = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, number)
            assert process.wait(60) == (130 if number == signal.SIGINT else -9)
        wait_until(lambda family=family: all_gone(family))
        trial = out / "trials" / line.split()[1]
        ended |= {path: path.read_bytes() for path in trial.glob("*/checkpoint.json")}
    result = json.loads(succeeds("competitor", *words, "--json"))
    assert len(ended) == 4
    assert all(path.read_bytes() == data for path, data in ended.items())

    out = out.rename(tmp_path / "moved")
    assert [trial.state.name for trial in trials(out)] == [*["COMPLETE"] * 3, "PRUNED", "FAIL"]
    [early] = competitor.list_runs(out / "trials/3")
    assert early["steps"] < 450
    runs = competitor.list_runs(out / "trials/0")
    assert trials(out)[0].value == pytest.approx(sum(run["score"] for run in runs) / 2)

    assert result["settings"] == {"actor_lr": 3e-3, "env_args.bonus": 0}
    assert [run["seed"] for run in competitor.list_runs(out / "finals/base")] == [
        *range(1000, 1004)
    ]
    assert competitor.compare(out / "finals")["winner"] == str(out / "finals/trial-0")
    best = competitor.train(
        config=out / "best.toml", out=tmp_path / "best", farm=toy_farm, steps=10
    )
    assert (best.config.learner.actor_lr, best.task.args) == (3e-3, {"bonus": 0})
    page = (out / "report.html").read_text()
    assert "trial-0 is better than base" in page
    assert "&lt;b&gt;" in page
    assert "<b>" not in page

    file.write_text(file.read_text().replace("[3e-3]", "[1e-3]"))
    with pytest.raises(RunError, match="another range of actor_lr"):
        competitor.sweep(file, out)


def test_a_trial_that_diverges_costs_no_other(toy_farm, tmp_path):
    file = write(tmp_path, "trials = 2\nseeds = 1\nfinal-seeds = 1", "critic-lr = [1e30, 1e-3]")
    result = competitor.sweep(file, tmp_path / "out", farm=toy_farm)
    assert trials(tmp_path / "out")[0].user_attrs["outcome"] == "diverged"
    assert list(result["finals"]) == ["trial-1", "base"]


def test_a_time_limit_ends_a_search_over_ranges(toy_farm, tmp_path):
    vary = "actor-lr = { low = 1e-3, high = 1e-2, log = true }\nn-step = { low = 1, high = 3 }"
    file = write(tmp_path, "time-limit = '4s'\nseeds = 1\nfinalists = 1\nfinal-seeds = 1", vary)
    result = competitor.sweep(file, tmp_path / "out", farm=toy_farm)
    assert 1e-3 <= result["settings"]["actor_lr"] <= 1e-2
    assert result["settings"]["n_step"] in (1, 2, 3)
    assert "cannot tell" in result["verdict"]
    count = len(trials(tmp_path / "out"))
    assert competitor.sweep(file, tmp_path / "out") == result
    assert len(trials(tmp_path / "out")) == count


def test_a_sweep_that_cannot_start_says_why_and_spends_no_trial(tmp_path):
    file = write(tmp_path, "trials = 2", "noise = [0.1, 0.2]")
    file.write_text(file.read_text().replace(TARGET, "Nothing-v0"))
    assert "Nothing-v0" in fails("competitor", "sweep", file, "--out", tmp_path / "out")
    assert [trial.state.name for trial in trials(tmp_path / "out")] == ["RUNNING"] * 2


def space(vary, own="trials = 3", base=""):
    table = tomllib.loads(f'env = "Pendulum-v1"\n{base}\n[sweep]\n{own}\n[sweep.vary]\n{vary}')
    return Space({key.replace("-", "_"): value for key, value in table.items()})


def test_a_trials_config_has_its_settings_arguments_and_weights():
    varied = space(
        """Noise = { low = 0, high = 1 }
        env-args.wind.speed = { low = 1, high = 5 }
        keep = [["a"], ["a", "b"]]
        "shape.square( action )" = { low = -1, high = -0.01, log = true }
        "shape.constant" = [0.5]""",
        base='shape = ["-3 * square(action)", "-1 * fell"]\nenv-arg = ["g=3"]',
    )
    assert [getattr(one, "whole", None) for one in varied.varied.values()][:2] == [False, True]
    params = dict(zip(varied.varied, (0.25, 2, '["a", "b"]', 0.125, 0.5), strict=True))
    assert varied.table(params) == {
        "env": "Pendulum-v1",
        "noise": 0.25,
        "keep": ["a", "b"],
        "env_args": {"g": 3, "wind": {"speed": 2}},
        "shape": ["-1 * fell", "0.5", "-0.125 * square(action)"],
    }


@pytest.mark.parametrize(
    ("vary", "own", "said"),
    [
        ("discont = [0.9]", "trials = 3", "Did you mean 'discount'"),
        ("discount = [0.9, 1.5]", "trials = 3", "--discount must be at most 1"),
        ("discount = 0.9", "trials = 3", "Write a list of choices"),
        ("discount = []", "trials = 3", "Write a list of choices"),
        ("noise = { low = 1, high = 0.5 }", "trials = 3", "below its high"),
        ("noise = { low = 0, high = 1, log = true }", "trials = 3", "does not reach 0"),
        ("seed = [1, 2]", "trials = 3", "cannot vary"),
        ("", "trials = 3", "needs a table"),
        ("noise = [0.1]", "", "when it ends"),
        ("noise = [0.1]", "trails = 3", "Did you mean 'trials'"),
        ("noise = [0.1]", "trials = 0", "trials must be at least 1"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_runs(vary, own, said):
    with pytest.raises(SettingsError, match=said):
        space(vary, own)
