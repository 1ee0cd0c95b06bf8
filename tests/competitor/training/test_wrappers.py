import pytest
from quirks import paying_double, paying_more
from support import COUNTER, QUIRKS, TARGET, TINY, Heard, flags, serving
from toys import Counter

import competitor
import submissions
from competitor.cli.main import main
from competitor.errors import AgentError, SettingsError
from envfarm import EnvfarmError

MORE, DOUBLE, NEGATED = (f"{QUIRKS}:{name}" for name in ("paying_more", "paying_double", "Negated"))


def test_wrappers_apply_in_order_by_flag_file_or_argument_and_stay_with_the_run(tmp_path):
    (file := tmp_path / "run.toml").write_text(f"wrappers = {[MORE, DOUBLE]}")
    words = ["train", COUNTER, "--out", str(tmp_path / "flag"), *flags(**TINY, steps=10)]
    assert main([*words, "--wrapper", MORE, "--wrapper", DOUBLE]) == 0
    filed = competitor.train(COUNTER, tmp_path / "file", config=file, steps=10, **TINY)
    given = competitor.train(
        COUNTER, tmp_path / "given", wrappers=[paying_double, paying_more], steps=10, **TINY
    )
    scores = [competitor.load(run).score for run in (tmp_path / "flag", filed, given)]
    assert scores == [130, 130, 120]  # bare, it pays 55 in ten frames

    heard = Heard()
    competitor.train(resume=filed, steps=20, callbacks=[heard])
    assert heard.episodes[0].reward == competitor.evaluate(filed, episodes=1)["mean"] == 130
    with pytest.raises(SettingsError, match="keeps its env, wrappers"):
        competitor.train(resume=filed, wrappers=[MORE])
    with pytest.raises(AgentError, match="name it with --wrapper"):
        competitor.evaluate(filed.agent_path("best"), env=COUNTER)


def test_a_farm_runs_only_the_wrappers_that_it_was_started_with_and_an_export_names_them(tmp_path):
    with serving(TARGET, wrapper=NEGATED) as process:
        settings = TINY | {"farm": process.address, "discount": 0.5, "reproducible": True}
        with pytest.raises(EnvfarmError, match=r"Start it with `--wrapper \S+paying_more`"):
            competitor.train(TARGET, tmp_path / "run", wrappers=[MORE], **settings)
        run = competitor.train(TARGET, tmp_path / "run", wrappers=[NEGATED], steps=800, **settings)
        manifest = submissions.export(run, tmp_path / "out", farm=process.address)
        report = submissions.rehearse(tmp_path / "out", TARGET, farm=process.address)
    assert "The grader must send" in manifest["left_out"]["Negated"]
    assert run.agent().score > -1 > -3 > report["mean"]
    assert "trained behind Negated" in " ".join(report["warnings"])


def test_wrappers_are_never_dropped_in_silence(tmp_path, capsys):
    run = competitor.train(COUNTER, tmp_path / "run", wrappers=[MORE, DOUBLE], steps=10, **TINY)
    assert competitor.evaluate(run, env=Counter(fall_at=10), episodes=1)["mean"] == 130
    assert competitor.evaluate(run, env=Counter(), episodes=1)["lengths"] == [10_000]  # no limit
    assert competitor.evaluate(run, wrappers="none", episodes=1)["mean"] == 55
    with pytest.raises(AgentError, match=r"paying_more.*paying_double"):
        competitor.evaluate(run.agent_path("best"), env=COUNTER)
    bare = competitor.train(COUNTER, tmp_path / "bare", init_from=run, steps=10, **TINY)
    assert "was trained behind" in capsys.readouterr().out
    with pytest.raises(AgentError, match="need the same wrappers"):
        competitor.ensemble([bare, run], tmp_path / "both.agent")
