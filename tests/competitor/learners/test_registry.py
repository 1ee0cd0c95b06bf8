"""The learner of docs/extending.md, from outside our packages."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import ECHO, TARGET, TINY, blocks, serving

import competitor
import submissions
from competitor.cli.main import main
from competitor.config.config import Config
from competitor.errors import SettingsError
from competitor.rollout.actors import Actor
from competitor.runs import tables

PAGE = Path(__file__).parents[3] / "docs" / "extending.md"
ENTRY_POINTS = """
[competitor.learners]
sac = sac:ALGORITHM
broken = no_such_module:ALGORITHM
bare = sac:SAC
[competitor.actors]
gaussian = sac:Gaussian
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    (package := tmp_path / "site" / "sac-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: sac\nVersion: 1\n")
    (package / "entry_points.txt").write_text(ENTRY_POINTS)
    [code] = [code for _, remark, code in blocks(PAGE) if "sac.py" in remark]
    package.with_name("sac.py").write_text(code)
    monkeypatch.syspath_prepend(package.parent)
    yield package.parent
    sys.modules.pop("sac", None)


def test_it_trains_resumes_joins_an_ensemble_and_exports(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    settings = TINY | {"discount": 0.5, "reproducible": True, "validate_interval": 400}
    with serving(TARGET) as process:
        farm = {"farm": process.address}
        run = competitor.train(TARGET, tmp_path / "a", algo="sac", steps=400, **settings, **farm)
        assert main(["train", "--resume", str(run.path), "--steps", "800", "--alpha", "0.01"]) == 0
        assert (run.status()["updates"], competitor.Run(run).config.own["alpha"]) == (700, 0.01)
        assert tables.read(run.path / "episodes.csv")[-1]["exploration"] == "gaussian"
        ours = competitor.train(TARGET, tmp_path / "b", steps=800, **settings, **farm)
        with pytest.raises(SettingsError, match="reports no errors"):
            competitor.train(resume=run, steps=900, priority=0.5)

        sys.path.remove(str(site))  # an agent needs none of the package
        assert competitor.evaluate(run, pick="ensemble", **farm)["mean"] > -1
        competitor.ensemble([run, ours], tmp_path / "both.agent", **farm)
        assert competitor.load(tmp_path / "both.agent").score > -1
        submissions.export(run, tmp_path / "out", pick="ensemble", **farm)
        report = submissions.rehearse(tmp_path / "out", TARGET, format="onnx", **farm)
        assert report["mean"] > -1
    assert json.loads((tmp_path / "out" / "manifest.json").read_text())["steps"][-1] == 800
    with pytest.raises(SettingsError, match=r"not 'sac'.*install that package"):
        competitor.train(resume=run)


def test_two_learners_may_each_have_a_setting_of_one_name(site):
    assert Config.of({"algo": "sac", "alpha": 5}).learner.alpha == 5
    assert Config.of({"algo": "distral"}).learner.alpha != Config.of({"algo": "sac"}).learner.alpha
    with pytest.raises(SettingsError, match="--alpha must be at most 1"):
        Config.of({"algo": "distral", "alpha": 5})


@pytest.mark.parametrize(
    ("name", "message"), [("broken", "no_such_module"), ("bare", "Make that an `Algorithm`")]
)
def test_a_package_that_is_wrong_is_named_and_spoils_no_other(site, name, message, capsys):
    with pytest.raises(SettingsError, match=message):
        Config.of({"algo": name})
    with pytest.raises(SystemExit):
        main(["train", "--help-all"])
    assert "--quantiles" in capsys.readouterr().out


def test_what_it_lacks_is_named_and_without_a_critic_it_has_an_ensemble_of_one(
    site, train, monkeypatch
):
    import sac

    with pytest.raises(SettingsError, match="no encoder for pictures"):
        train(ECHO, "a", algo="sac", env_args={"shows": np.zeros((20, 20), np.uint8)})
    monkeypatch.setattr(sac.SAC, "networks", lambda self: {"actor": self.mean.weights()})
    monkeypatch.setattr(sac.SAC, "explorer", lambda *_: Actor())
    with pytest.raises(SettingsError, match="values=None"):
        train(name="b", algo="sac")
    monkeypatch.setattr(sac, "ALGORITHM", replace(sac.ALGORITHM, values=None))
    run = train(name="c", algo="sac", steps=200, validate_interval=50)
    assert run.agent("ensemble").policy.actors == 1
