"""The process that hands a run's points to a tracker's library. It retries one that is down."""

import itertools
import json
import math
import os
import re
import secrets
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from competitor import storage
from envfarm import children
from envfarm.errors import summary
from envfarm.net import wire

PROJECT = "competitor"  # unless the tracker's own variable names another
RETRY_SECONDS = 10.0
_VARIABLES = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_PROJECT": PROJECT,
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_EXPERIMENT_NAME": PROJECT,
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
}

Points = list[tuple[int, float, dict[str, float]]]  # each with its step and its time


def _title(folder: Path) -> str:
    return (
        "/".join(folder.absolute().parts[-2:]) if folder.name.startswith("seed-") else folder.name
    )


class WandB:
    def __init__(self, folder: Path, settings: dict[str, Any], known: str | None) -> None:
        import wandb

        self.id = known or secrets.token_hex(8)
        self._run = wandb.init(
            id=self.id,
            resume="allow",
            name=_title(folder),
            dir=folder,
            config=settings,
            settings=wandb.Settings(x_disable_stats=True, x_disable_meta=True, console="off"),
        )
        # Its own count of steps cannot go back, as ours does after a kill.
        self._run.define_metric("*", step_metric="step")

    def log(self, points: Points) -> None:
        for step, _, scalars in points:
            self._run.log(scalars | {"step": step})

    def finish(self) -> None:
        self._run.finish()


class MLflow:
    def __init__(self, folder: Path, settings: dict[str, Any], known: str | None) -> None:
        import mlflow

        self._client = client = mlflow.MlflowClient()
        try:
            self.id: str = client.get_run(known).info.run_id if known else ""
        except mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":  # as on another server
                raise
            self.id = ""
        if self.id:
            client.update_run(self.id, "RUNNING")
            return
        if not (experiment := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            found = client.get_experiment_by_name(name := os.environ["MLFLOW_EXPERIMENT_NAME"])
            experiment = found.experiment_id if found else client.create_experiment(name)
        self.id = client.create_run(experiment, run_name=_title(folder)).info.run_id
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in settings.items()}
        client.log_batch(self.id, params=[mlflow.entities.Param(*pair) for pair in texts.items()])

    def log(self, points: Points) -> None:
        from mlflow.entities import Metric

        metrics = [
            Metric(re.sub(r"[^\w./ -]|(?<=/)[./]|[./]$", "_", name), value, int(when * 1000), step)
            for step, when, scalars in points
            for name, value in scalars.items()
            if math.isfinite(value)
        ]
        self._client.log_batch(self.id, metrics)

    def finish(self) -> None:
        self._client.set_terminated(self.id)


def _serve(channel: children.Channel) -> None:
    name, path, settings = wire.decode(channel.receive())
    file = Path(path, f"{name}.json")

    def insist(attempt: Callable[..., Any], *arguments: Any) -> Any:
        for failures in itertools.count():
            try:
                result = attempt(*arguments)
            except Exception as error:
                if failures == 1:  # the first may be a race with another run
                    channel.send(wire.encode(textwrap.shorten(summary(error), 600)))
                time.sleep(RETRY_SECONDS if failures else 0.5)
            else:
                if failures > 1:
                    channel.send(wire.encode(""))
                return result

    known = None
    with suppress(OSError, ValueError):  # a resumed run goes on in the tracker's same run
        known = storage.read_json(file, "tracker")["id"]
    tracker = insist({"wandb": WandB, "mlflow": MLflow}[name], Path(path), settings, known)
    storage.write_json(file, "tracker", {"id": tracker.id})
    while (points := wire.decode(channel.receive())) is not None:
        if points:
            insist(tracker.log, points)
    insist(tracker.finish)
    channel.send(wire.encode(None))


if __name__ == "__main__":
    os.environ.update(_VARIABLES | dict(os.environ))
    with suppress(EOFError):
        _serve(children.adopt())
