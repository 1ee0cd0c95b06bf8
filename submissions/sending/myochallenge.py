"""MyoChallenge 2026: export a graph, rehearse it, and hand it to the organisers' `evalmc`."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, ClassVar

from competitor.errors import AgentError, SettingsError
from envfarm import children
from submissions import rehearsal
from submissions.defaults import CHECK_EPISODES, FORMS, REHEARSAL_EPISODES
from submissions.errors import GraderError, require
from submissions.exporting import folder as exporting
from submissions.playing.venue import seed_range
from submissions.protocols.values import quoted
from submissions.rules import MYOCHALLENGE, rules_for
from submissions.sending.entry import Entry
from submissions.tokens import hide

_NO_EMAIL = "manual_set"  # what `evalmc set-token` stores in its place


class MyoChallenge:
    token_variable: ClassVar[str] = "MYOCHALLENGE_TOKEN"

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        env_id = entry.env or entry.agent.task.id
        names = [entry.task] if entry.task else [env_id, entry.agent.task.id]
        self._rules = next(filter(None, map(rules_for, names)), None)
        if not (task := self._rules.name if self._rules else entry.task):
            known = " or ".join(rules.name for rules in MYOCHALLENGE)
            raise SettingsError(
                f"{env_id} is no MyoChallenge task that we know. Name the task with "
                f"--task, such as {known}, or its env with --env."
            )
        self._task = task

    def check(self) -> None:
        entry, rules, pipeline = self._entry, self._rules, self._entry.agent.pipeline
        shape = pipeline.layout.size, pipeline.scale.low.size
        if rules and shape != (rules.features, rules.actions):
            raise AgentError(
                f"{rules.name} has {rules.features} observations and {rules.actions} actions, but "
                f"the agent has {shape[0]} and {shape[1]}. Train on {rules.env_id}."
            )
        exporting.require_graph(pipeline)
        require("MyoChallenge", "evalmc")
        self._host, self._email, self._token = _account(entry)
        with entry.venue() as venue, TemporaryDirectory() as scratch:
            if rules and rules.bouts and not venue.env.game:
                raise SettingsError(
                    f"{rules.name} is a game of two players, and {venue.task.id} is not. Add "
                    f"--env {rules.env_id}."
                )
            seeds = seed_range(entry.seed, CHECK_EPISODES)
            self._export = exporting.build(entry.choice(), entry.source, ["onnx"], venue, seeds)
            exporting.write(Path(scratch), *self._export)
            usual = (rules and rules.bouts) or REHEARSAL_EPISODES
            seeds, clip = entry.seeds(usual), rules and rules.clip
            report = rehearsal.perform(Path(scratch), "onnx", venue, seeds, entry.agent.score, clip)
        self._rehearsed = report["mean"]
        entry.say(rehearsal.summary(report | {"file": FORMS["onnx"]}))
        for warning in report["warnings"]:
            entry.say(f"Warning: {warning}")
        entry.say(
            f"Ready for {self._task}, phase {entry.phase}, at {self._host}, as {self._email}."
        )

    def send(self, folder: Path) -> dict[str, Any]:
        entry, log = self._entry, folder / "evalmc.log"
        exporting.write(folder, *self._export)
        options = {"task": self._task, "phase": entry.phase, "email": self._email}
        words = [f"--{name}={value}" for name, value in options.items()]
        words += [f"--auth-token={self._token}", str((folder / FORMS["onnx"]).absolute())]
        status, output = _evalmc(["submit-onnx", *words], entry.timeout)
        log.write_text(output := hide(output, self._token), "utf-8")
        fields = dict(re.findall(r"^ +(Submission ID|Status) *: (.*)$", output, re.MULTILINE))
        if status or "Submission ID" not in fields:
            last = quoted(output.strip().rpartition("\n")[2]).rstrip(".")
            cause = f"took over {entry.timeout:g} s" if status is None else f"failed: {last}"
            raise GraderError(
                f"evalmc {cause}. The upload was not repeated: look at the competition's site "
                f"before you send it again. Its output is in {log}."
            )
        identity, state = quoted(fields["Submission ID"]), quoted(fields.get("Status"))
        entry.say(f"Submitted as {identity}, which is {state}.")
        return options | {"host": self._host, "id": identity, "rehearsed": self._rehearsed}


def _account(entry: Entry) -> tuple[str, str, str]:
    """The host, email and token, from our options or else from evalmc's own files."""
    settings = Path.home() / ".myochallenge"
    try:
        host = (settings / "host_url").read_text().strip()
    except (OSError, UnicodeError):
        host = ""
    # Without one evalmc turns to the live service, and nothing here reaches that by default.
    if not host.startswith(("http://", "https://")):
        raise SettingsError(
            "evalmc has no host set. Run `evalmc host --set-host URL`, with the URL from the "
            "organisers' guide."
        )
    try:
        stored = dict(json.loads((settings / "auth_token.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        stored = {}
    email, token = entry.email or stored.get("email"), entry.token or stored.get("auth_token")
    if not token or email in (None, "", _NO_EMAIL):
        raise SettingsError(
            "MyoChallenge needs the team's email and token. Run `evalmc login`; or give --email, "
            f"and the token in ${MyoChallenge.token_variable} or --token-file."
        )
    return host, str(email), str(token)


def _evalmc(words: list[str], timeout: float) -> tuple[int | None, str]:
    """Its exit status, or None if the time ran out, and all that it printed."""
    with TemporaryFile() as output:
        process, channel = children.start(f"{__package__}.uploader", stdout=output, stderr=output)
        try:
            with suppress(subprocess.TimeoutExpired, TimeoutError, EOFError):
                channel.send(json.dumps(words).encode(), timeout)
                process.wait(timeout)
            status = process.poll()
        finally:
            channel.socket.close()
            children.kill(process)
        output.seek(0)
        return status, output.read().decode(errors="replace")
