import json
import shutil

import psutil
import pytest
from support import FIXTURES, TARGET, all_gone, started, wait_until

import competitor
from submissions import ExportError, export, rehearse, rules
from submissions.interval import interval


@pytest.fixture(scope="module")
def walker(new_agent, on, tmp_path_factory):
    """An agent file and its export. No episode can reach its validation score."""
    file, out = new_agent("walker", score=50.0), tmp_path_factory.mktemp("walker")
    export(file, out, **on["walker"])
    return file, out


@pytest.fixture
def task(on):
    return {name: {"task": given["env"], "farm": given["farm"]} for name, given in on.items()}


@pytest.fixture
def written(tmp_path):
    """A folder with a policy.py whose `get_action` has this body."""

    def write(body):
        (tmp_path / "policy.py").write_text(
            f"class Policy:\n def reset(self): pass\n def get_action(self, obs): {body}\n"
        )
        return tmp_path

    return write


@pytest.mark.parametrize("form", ["python", "onnx"])
def test_either_file_scores_what_evaluate_does_on_unseen_seeds(walker, on, task, form):
    report = rehearse(walker[1], format=form, episodes=6, **task["walker"])
    score = competitor.evaluate(walker[0], episodes=6, seed=500_000, workers=1, **on["walker"])
    assert report["returns"] == pytest.approx(score["returns"], abs=1e-5)
    assert (report["seeds"], report["lengths"]) == (score["seeds"], [7, 4] * 3)
    assert report["falls"] == 3
    assert report["interval"][0] < report["mean"] < report["interval"][1]
    times = report["decision_ms"]
    assert 0 < times["median"] <= times["p99"] <= times["max"]


def test_the_interval_is_students():
    # From the tables: t is 12.706 for one degree of freedom, and 2.093 for 19.
    assert interval([0, 2]) == pytest.approx([1 - 12.706, 1 + 12.706], abs=1e-3)
    assert interval([-1, 1] * 10)[1] == pytest.approx(2.093 / 19**0.5, abs=1e-4)
    assert interval([3]) is None


def test_only_a_score_below_validation_is_warned_of(cli, walker, new_agent, on, task, tmp_path):
    said = cli("rehearse", walker[1], **task["walker"])
    assert "95% interval" in said
    assert "below the run's validation, 50" in said
    export(new_agent("walker", score=-1.0), tmp_path / "out", format="python", **on["walker"])
    assert "Warning" not in cli("rehearse", tmp_path / "out", **task["walker"])


@pytest.mark.parametrize("module", ["competitor", "envfarm", "submissions", "gymnasium"])
def test_the_policy_cannot_import_our_packages(written, task, module):
    with pytest.raises(ExportError, match=f"No module named '{module}'"):
        rehearse(written(f"import numpy, {module}"), **task["elbow"])


def test_the_policy_gets_raw_observations_and_no_token_and_cannot_spoil_the_json(
    written, task, monkeypatch, capfd
):
    monkeypatch.setenv("OSIM_TOKEN", "hush")
    body = "import os; print(repr(obs['muscles'][7].dtype), os.environ); return [0, 0]"
    rehearse(written(body), episodes=1, **task["walker"])
    out, err = capfd.readouterr()
    assert out == ""
    assert "float32" in err
    assert "hush" not in err


def test_a_known_graders_clipping_is_applied_and_pointed_out(written, task, monkeypatch):
    folder = written("return [-0.5] * 5 + [3]")
    assert rehearse(folder, episodes=1, **task["elbow"])["mean"] == 12.5
    assert rehearse(folder, episodes=1, clip=(-0.25, 1), **task["elbow"])["mean"] == 6.25
    monkeypatch.setattr(rules, "MYOCHALLENGE", [rules.MYOCHALLENGE[0]._replace(env_id="Elbow-v0")])
    report = rehearse(folder, episodes=1, **task["elbow"])
    assert report["mean"] == 0
    assert report["warnings"] == ["The grader's clipping changed 100.0% of the actions."]


def test_late_decisions_are_counted_and_fail_the_rehearsal(cli, written, task):
    folder = written("import time; time.sleep(0.02); return [0] * 6")
    said = cli("rehearse", folder, "--json", step_limit=0.01, episodes=1, status=1, **task["elbow"])
    assert json.loads(said.splitlines()[0])["late"] == 5
    assert "5 decisions took longer than the --step-limit" in said


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import time; time.sleep(600)", "did not act within"),
        ("import os; os._exit(3)", "its process died"),
        ("return [0] * 5", "does not fit this task"),
        ("return [float('nan')] * 6", "NaN or infinite"),
    ],
)
def test_a_policy_that_would_fail_a_grader_fails_here(written, task, monkeypatch, body, message):
    monkeypatch.setattr("submissions.rehearsal.GRACE_SECONDS", 0.5)
    with pytest.raises(ExportError, match=f"Seed 500000, frame 0: .*{message}"):
        rehearse(written(body), step_limit=0.5, **task["elbow"])


def test_the_policys_process_dies_with_the_rehearsal(written, task):
    folder = written("import time; print('acting', flush=True); time.sleep(600)")
    words = "--task", task["elbow"]["task"], "--farm", task["elbow"]["farm"]
    with started("competitor", "rehearse", folder, *words) as process:
        assert process.stdout.readline() == "acting\n"
        [child] = psutil.Process(process.pid).children()
        process.kill()
        wait_until(lambda: all_gone([child]), 10)


def test_a_simulators_fault_is_neither_a_score_nor_a_fall(walker, task):
    report = rehearse(walker[1], seed=12, episodes=3, **task["walker"])
    assert (report["seeds"], report["faults"], report["falls"]) == ([12, 14], 1, 0)
    assert "the integrator gave up" in report["warnings"][-1]


def test_a_file_changed_since_the_export_is_named(walker, task, tmp_path):
    copy = shutil.copytree(walker[1], tmp_path / "copy")
    with (copy / "policy.py").open("a") as file:
        file.write("# edited\n")
    assert "policy.py changed" in rehearse(copy, episodes=1, **task["walker"])["warnings"][-1]


def test_mistakes_name_their_fix(cli, walker, task, tmp_path):
    assert "competitor export" in cli("rehearse", tmp_path, status=1)
    assert "--task ID" in cli(
        "rehearse", walker[1], status=1
    )  # or a manifest would cause an import
    assert "does not fit" in cli("rehearse", walker[1], status=1, **task["elbow"])
    assert "Add --serve" in cli("rehearse", walker[1], port=1, status=1)
    assert "--task ID" in cli("rehearse", "--serve", status=1)
    assert "low bound first" in cli(
        "rehearse", walker[1], "--clip", 1, 0, status=1, **task["walker"]
    )


def test_an_export_of_version_1_scores_what_its_agent_does():
    report = rehearse(FIXTURES / "v2/export", episodes=1, seed=1_000_000)
    assert report["mean"] == pytest.approx(report["validation"], 1e-3)


def test_a_named_task_is_the_stock_one_whatever_the_agent_was_trained_with(cli, trained, tmp_path):
    export(trained, tmp_path / "out", episodes=1)
    other = ["--env-arg", "high=[2,10]", "--env-arg", "low=[-3,0]"]
    said = cli("rehearse", tmp_path / "out", *other, task=TARGET, status=1)
    assert "with low=[-2, 0], high=[2, 10], and this env has high=[2, 10], low=[-3, 0]." in said
