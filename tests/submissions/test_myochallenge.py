"""The organisers' real `evalmc`, whose HOME names a loopback server."""

import email
import json
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import competitor
from envfarm.envs import ids
from submissions.rules import Rules

ACCEPTED = 200, {"submission_id": 41, "submission_type": "onnx", "status": "pending"}
TO = {"to": "myochallenge", "task": "elbowflexion", "episodes": 2}


@pytest.fixture
def service(web):
    def start(answer, login=True):
        server = web(answer)
        (settings := Path.home() / ".myochallenge").mkdir()
        (settings / "host_url").write_text(server.url)
        if login:
            account = {"email": "team@example.com", "auth_token": "hush-hush"}
            (settings / "auth_token.json").write_text(json.dumps(account))
        return server

    return start


def form(post):
    head = f"Content-Type: {post.headers['Content-Type']}\r\n\r\n".encode()
    return {
        part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
        for part in email.message_from_bytes(head + post.body).get_payload()
    }


def test_evalmc_uploads_the_rehearsed_graph(cli, service, new_agent, on, lines, monkeypatch):
    commands = []

    def answer(_):
        commands.extend(child.cmdline() for child in psutil.Process().children())
        return ACCEPTED

    server, file = service(answer, login=False), new_agent("elbow")
    monkeypatch.setenv("MYOCHALLENGE_TOKEN", "-hush-hush")
    said = cli("submit", file, email="other@example.com", phase=2, **TO, **on["elbow"])
    assert "The grader's clipping changed" in said
    assert "Submitted as 41, which is pending" in said
    [post], [record] = server.posts, lines(f"{file}.submissions.jsonl")
    assert post.path == "/submit/onnx"
    assert form(post) == {
        "task": b"elbowflexion",
        "phase": b"2",
        "email": b"other@example.com",
        "auth_token": b"-hush-hush",
        "onnx_model": (file.parent / record["folder"] / "model.onnx").read_bytes(),
    }
    assert (record["id"], record["rehearsed"]) == ("41", 0)
    assert any("submissions.sending.uploader" in command for command in commands)
    assert "hush-hush" not in said + str(commands) + str(record)


def test_a_refusal_is_passed_on_without_the_token(cli, service, new_agent, on, lines):
    server, file = service(lambda _: (403, {"detail": "hush-hush has expired"})), new_agent("elbow")
    said = cli("submit", file, status=1, **TO, **on["elbow"])
    assert "403: *** has expired" in said
    assert form(*server.posts)["email"] == b"team@example.com"
    assert lines(f"{file}.submissions.jsonl")[0]["status"] == "failed"
    kept = b"".join(path.read_bytes() for path in file.parent.rglob("*") if path.is_file())
    assert b"hush-hush" not in kept


def test_checks_and_dry_runs_upload_nothing(cli, service, new_agent, on, monkeypatch):
    file = new_agent("elbow")

    def refused(agent=file):
        return cli("submit", agent, "--dry-run", status=1, **TO, **on["elbow"])

    assert "evalmc host --set-host" in refused()  # so no default reaches the live service
    server = service(lambda _: ACCEPTED, login=False)
    assert "evalmc login" in refused()
    monkeypatch.setenv("MYOCHALLENGE_TOKEN", "hush-hush")
    said = cli("submit", file, "--dry-run", email="team@example.com", **TO, **on["elbow"])
    assert f"Ready for elbowflexion, phase 1, at {server.url}" in said
    assert "--stateless" in refused(new_agent("elbow", window=2))
    assert "9 observations and 6 actions" in refused(new_agent("walker"))
    assert "--task" in cli("submit", file, to="myochallenge", status=1)
    monkeypatch.setitem(sys.modules, "evalmc", None)
    assert "pip install evalmc" in refused()
    assert server.posts == []
    assert list(file.parent.iterdir()) == [file]


def test_an_entry_for_a_game_is_checked_only_in_a_game(cli, service, new_agent, on, monkeypatch):
    service(lambda _: ACCEPTED)
    duel = Rules("duel", "Duel-v0", 9, 6, None, "first", 6)
    monkeypatch.setattr("submissions.rules.MYOCHALLENGE", [duel])
    options = TO | on["elbow"] | {"task": "duel"}
    assert "Add --env Duel-v0" in cli("submit", new_agent("elbow"), status=1, **options)


def test_the_env_that_is_given_names_the_task(cli, service, new_agent, on, monkeypatch):
    service(lambda _: ACCEPTED)
    bend = Rules("bend", ids.split(on["elbow"]["env"])[1], 9, 6, None)
    monkeypatch.setattr("submissions.rules.MYOCHALLENGE", [bend])
    agent = competitor.load(file := new_agent("elbow"))
    agent.task = replace(agent.task, id="Practice-v0")
    agent.save(file)
    said = cli("submit", file, "--dry-run", to="myochallenge", episodes=2, **on["elbow"])
    assert "Ready for bend" in said
