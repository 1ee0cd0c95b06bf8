import pytest
from support import COUNTER, ECHO, TINY, Heard, curves

import competitor
from competitor.errors import SettingsError


def test_a_callback_hears_logs_and_stops_the_run(train):
    class Watch(Heard):
        def on_validation(self, validation):
            super().on_validation(validation)
            validation.log("mine/half", validation.step / 2)
            return validation.step < 200

    watch = Watch()
    run = train(COUNTER, steps=10_000, validate_interval=100, callbacks=[watch], reproducible=True)
    first, last = watch.episodes[0], watch.validations[-1]
    assert (first.step, first.reward, first.length, first.end) == (10, 55, 10, "timed out")
    assert (last.step, last.score, last.agent.act([0]).shape) == (200, 55, (1,))
    assert curves(run)["mine/half"] == [(100, 50), (200, 100)]
    assert (run.status()["state"], run.status()["steps"] < 300) == ("stopped", True)
    assert competitor.train(resume=run, steps=300).status()["state"] == "finished"


def test_a_callbacks_exception_is_raised_once_the_run_is_saved(train, tmp_path):
    class Faulty:
        def on_episode(self, episode):
            return episode.info["missing"] if episode.step > 30 else None

    with pytest.raises(KeyError, match="missing"):
        train(ECHO, steps=10_000, callbacks=Faulty())
    assert competitor.Run(tmp_path / "run").status()["steps"] > 30


@pytest.mark.parametrize(
    "callback", [Heard, print, {"on_episode": print}, type("Typo", (Heard,), {"on_saved": print})()]
)
def test_a_callback_that_would_never_be_called_is_refused(tmp_path, callback):
    with pytest.raises(SettingsError, match="would never be called"):
        competitor.train(ECHO, tmp_path / "run", callbacks=[callback], **TINY)
