import json
import sys

import pytest
from support import FIGURED, curves
from testbed import free_port

import competitor
from competitor.monitoring import tracker


@pytest.fixture(autouse=True)
def a_home_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)


def test_both_trackers_get_the_curves_and_a_resume_goes_on_in_the_same_run(train, toy_farm, capsys):
    mlflow = pytest.importorskip("mlflow")
    pytest.importorskip("wandb")
    run = train(FIGURED, steps=200, shape="-1 * abs(action)", track="WandB, mlflow")
    competitor.train(resume=run, steps=300, farm=toy_farm, track="mlflow")
    assert "Could not log" not in capsys.readouterr().out
    client = mlflow.MlflowClient()
    [logged] = client.search_runs([client.get_experiment_by_name("competitor").experiment_id])
    assert (logged.info.status, logged.data.params["hidden"]) == ("FINISHED", "32")
    assert "validate_figures/shape.abs_action_" in logged.data.metrics
    history = client.get_metric_history(logged.info.run_id, "train/train_reward")
    drawn = dict(curves(run)["train/train_reward"])
    assert {point.step: point.value for point in history} == pytest.approx(drawn)
    known = json.loads((run.path / "wandb.json").read_text())["id"]
    [file] = run.path.glob(f"wandb/offline-*/run-{known}.wandb")
    assert b"validate_figures/shape.abs(action)" in file.read_bytes()


def test_trackers_that_are_down_are_reported_and_the_run_finishes(train, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setattr(tracker, "PARTING_SECONDS", 3)
    assert train(steps=200, track=["mlflow", "wandb"]).status()["state"] == "finished"
    said = capsys.readouterr().out
    assert "Could not log to mlflow" in said
    assert "Could not log to wandb" in said


def test_a_tracker_that_is_not_installed_gives_the_install_command(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(competitor.CompetitorError, match="pip install wandb"):
        train(track="wandb")
