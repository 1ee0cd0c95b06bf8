import json
import os
import shutil
import signal

import psutil
import pytest
from support import TARGET, TINY, all_gone, fails, flags, started, status, succeeds, wait_until

import competitor
from competitor.errors import SettingsError
from competitor.experiments.pool import share
from competitor.report.writing import write_report

SMALL = TINY | {"discount": 0.5, "steps": 600, "validate_interval": 200}


@pytest.fixture(scope="module")
def tree(tmp_path_factory, toy_farm):
    """Seeds 5 to 8 of a learner that learns, and of one that cannot."""
    folder = tmp_path_factory.mktemp("tree")
    for name, rate in (("learns", 3e-3), ("<frozen>", 1e-9)):
        settings = SMALL | {"seed": 5, "actor_lr": rate}
        competitor.train_seeds(TARGET, folder / name, seeds=4, farm=toy_farm, **settings)
    return folder


def test_runs_lists_a_tree_with_the_settings_that_differ_and_survives_a_damaged_one(tree, tmp_path):
    copy = shutil.copytree(tree, tmp_path / "copy")
    (copy / "loop").symlink_to(copy)
    for file in copy.glob("learns/seed-8/**/run.json"):
        file.write_text("{")
    items = json.loads(succeeds("competitor", "runs", copy, copy / "learns", "--json"))
    assert [item["seed"] for item in items] == [5, 6, 7, 8, 5, 6, 7, None]
    assert items[4] | {"seconds": 0} == {
        "path": str(copy / "learns/seed-5"),
        "env": TARGET,
        "seed": 5,
        "state": "finished",
        "steps": 600,
        "seconds": 0,
        "settings": {"actor_lr": 3e-3},
        "score": competitor.load(copy / "learns/seed-5").score,
    }
    assert "is damaged" in items[-1]["error"]
    assert succeeds("competitor", "runs", copy).count("actor_lr=1e-09") == 4
    assert "There is no folder" in fails("competitor", "runs", copy / "none")


def test_compare_names_the_better_group_and_when_it_reached_a_score(tree):
    found = json.loads(succeeds("competitor", "compare", tree, "--json", "--score=-1.5"))
    learns, frozen = found["groups"]
    assert (learns["settings"], len(learns["runs"])) == ({"actor_lr": 3e-3}, 4)
    assert learns["iqm"] == pytest.approx(sum(sorted(learns["scores"])[1:3]) / 2)
    assert learns["interval"][0] > frozen["interval"][1]
    assert learns["beats"] == {frozen["name"]: 1}
    assert learns["time_to_score"]["steps"] <= 600
    lucky = sum(score >= -1.5 for score in frozen["scores"])
    assert frozen["time_to_score"] == {"reached": lucky, "steps": None, "seconds": None}
    assert found["winner"] == str(tree / "learns")
    few = succeeds("competitor", "compare", *tree.glob("*/seed-[56]"))
    assert "cannot tell; about 2 more seeds" in few
    assert "same settings" in competitor.compare(tree / "learns")["verdict"]


def test_a_report_takes_a_folder_of_groups(tree, tmp_path):
    page = write_report(tree, tmp_path / "page.html", film=False).read_text()
    assert "&lt;frozen&gt;/seed-8" in page
    assert "<frozen>" not in page


def test_a_group_survives_ctrl_c_and_a_kill_and_the_same_command_finishes_it(tmp_path):
    words = "train", TARGET, "--seeds", 3, "--out", tmp_path, *flags(**SMALL | {"steps": 10**6})
    with started("competitor", *words) as process:
        wait_until(lambda: status(tmp_path / "seed-0")["steps"])
        cores = [child.cpu_affinity() for child in psutil.Process(process.pid).children()]
        assert sorted(core for own in cores for core in own) == sorted(os.sched_getaffinity(0))
        assert "Another process" in fails("competitor", *words)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    saved = status(tmp_path / "seed-0")
    assert saved["state"] == "interrupted"
    with started("competitor", *words) as process:
        wait_until(lambda: status(tmp_path / "seed-0")["steps"] > saved["steps"])
        family = psutil.Process(process.pid).children(recursive=True)
    wait_until(lambda: all_gone(family))
    total = max(status(tmp_path / f"seed-{seed}")["steps"] for seed in range(3)) + 50
    succeeds("competitor", "train", "--resume", tmp_path, "--steps", total)
    assert [(item["state"], item["steps"]) for item in competitor.list_runs(tmp_path)] == [
        ("finished", total)
    ] * 3


def test_a_group_refuses_other_settings_and_a_finished_one_is_left_alone(tree, toy_farm):
    before = competitor.list_runs(tree)
    with pytest.raises(SettingsError, match="--discount cannot change"):
        competitor.train_seeds(TARGET, tree / "learns", discount=0.9)
    assert len(competitor.train_seeds(resume=tree / "learns")) == 4
    assert competitor.list_runs(tree) == before
    with pytest.raises(SettingsError, match="exists only in this program"):
        competitor.train_seeds(lambda: None, tree / "other", seeds=2)


def test_runs_side_by_side_never_ask_for_more_cores_or_slots_than_there_are(toy_farm):
    assert share({}, cores=8, runs=3) == (3, None)
    assert share({"workers": 3}, cores=8, runs=100) == (2, None)
    assert share({"workers": 30}, cores=8, runs=100) == (1, None)
    wait_until(lambda: share({"farm": [toy_farm]}, cores=2, runs=100) == (2, 2))
    assert share({"farm": [toy_farm]}, cores=16, runs=100) == (4, 1)
    assert share({"farm": [toy_farm], "workers": 3}, cores=16, runs=100)[0] == 1


def test_copies_count_once_and_a_line_of_averages_is_passed_over(tree, tmp_path):
    for name in ("a", "b"):
        shutil.copytree(tree / "learns/seed-5", tmp_path / name)
    with (table := tmp_path / "a/validations.csv").open("a") as file:
        print("," * table.read_text().partition("\n")[0].count(",") + "1.5", file=file)
    found = competitor.compare(tmp_path)
    assert [len(group["runs"]) for group in found["groups"]] == [1]
    assert "is a copy of" in found["notes"][0]


def test_runs_at_different_stages_get_no_verdict(train, tmp_path):
    for name, score in (("on", -1e9), ("behind", 1e9)):
        stage = {"at_score": score, "env_args": {"max_episode_steps": 5}}
        train(name=name, steps=60, validate_interval=20, stage=[stage])
    assert "different stages" in competitor.compare(tmp_path)["verdict"]


def test_seeds_added_on_a_farm_join_their_group_and_a_lifted_target_carries_it_on(
    toy_farm, tmp_path
):
    settings = {n: value for n, value in SMALL.items() if n != "workers"} | {"farm": toy_farm}
    [run] = competitor.train_seeds(TARGET, tmp_path, seeds=1, target_reward=-1e9, **settings)
    assert run.status()["steps"] < 600
    runs = competitor.train_seeds(resume=tmp_path, seeds=2, target_reward="none")
    assert [run.status()["steps"] for run in runs] == [600, 600]
    assert len(competitor.compare(tmp_path)["groups"]) == 1
