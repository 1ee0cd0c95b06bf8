import pytest
from support import TINY, own_env

import competitor
from competitor.errors import SettingsError
from competitor.report.writing import write_report
from competitor.runs import tables


def test_the_best_agent_is_also_scored_with_other_arguments_and_the_report_has_the_gap(
    tmp_path, capsys
):
    settings = TINY | {"steps": 30, "check": "max_episode_steps=2", "check_episodes": 1}
    run = competitor.train(own_env(tmp_path / "sim", reward=3), tmp_path / "run", **settings)
    assert tables.read(run.path / tables.CHECKS) == [
        {"check": 1, "steps": 30, "here": 15, "there": 6}
    ]
    assert "<td>-9.00</td>" in write_report(run, tmp_path / "page.html", film=False).read_text()
    competitor.train(resume=run, steps=40, check="levle=2")
    assert "The check failed" in capsys.readouterr().out
    assert (run.status()["state"], len(tables.read(run.path / tables.CHECKS))) == ("finished", 1)
    with pytest.raises(SettingsError, match="--check"):
        competitor.train(resume=run, check="opensim")
