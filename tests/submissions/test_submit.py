"""Against graders that are not ours, and that go wrong."""

import json
import shutil
import signal
import socket
import threading
from contextlib import suppress

import msgpack
import msgpack_numpy
import numpy as np
import pytest
import redis
from support import flags, started, wait_until

import competitor
from submissions import GraderError, submit
from submissions.protocols.values import from_msgpack

STATE = {"muscles": {"7": [0.3]}, "misc": {"time": 0.5}, "body_pos": {"pelvis": [0.1, 0.2]}}


def osim(observation=STATE, third_step=None):
    """The answers of a grader with one episode of three steps."""
    counts = {"reset": 0, "step": 0}

    def answer(request):
        route = request.path.strip("/").rpartition("/")[2]
        counts[route] = count = counts.get(route, 0) + 1
        if (route, count) == ("step", 3) and third_step:
            return third_step()
        seen = False if (route, count) == ("reset", 2) else observation
        return 200, {"instance_id": "x", "observation": seen, "reward": 2, "done": count == 3}

    return answer


def steps(server):
    return [json.loads(post.body) for post in server.posts if post.path.endswith("/step/")]


def test_an_agent_flattens_nested_dicts_and_sends_plain_numbers(web, new_agent, on):
    server, file = web(osim()), new_agent("walker")
    assert submit(file, server.url, task="Run", **on["walker"])["returns"] == [6]
    agent = competitor.load(file)
    action = agent.pipeline.scale(agent.decide(np.float32([0.1, 0.2, 0.5, 0.3])))
    assert action.dtype == np.float32
    assert steps(server) == [{"action": action.tolist(), "render": False}] * 3
    assert json.loads(server.posts[0].body)["env_id"] == "Run"
    routes = [post.path.removeprefix("/v1/envs/x/") for post in server.posts[-3:]]
    assert routes == ["reset/", "monitor/close/", "close/"]


def test_a_broken_or_misfit_agent_is_found_before_an_attempt_is_opened(cli, web, new_agent, on):
    server, file = web(osim()), new_agent("walker")
    assert "does not fit" in cli("submit", file, to=server.url, status=1, **on["elbow"])
    assert "name it with --env" in cli("submit", file, to=server.url, status=1)
    assert "Dry run" in cli("submit", file, "--dry-run", to=server.url, **on["walker"])
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    assert "is damaged" in cli("submit", file, to=server.url, status=1, **on["walker"])
    assert server.posts == []
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((500, {"message": "no disk for hush-hush\x1b[2J"}), "answered 500: no disk for *** [2J"),
        (None, "did not answer within 1 s"),
        ((200, {"observation": STATE}), "has no 'done'"),
        ((200, {"observation": STATE, "done": True, "reward": "2"}), "not a number"),
    ],
)
def test_a_step_that_goes_wrong_is_not_sent_again_and_the_transcript_is_kept(
    cli, web, new_agent, on, lines, tmp_path, reply, message
):
    server, file = web(osim(third_step=lambda: reply)), new_agent("walker")
    (token := tmp_path / "token").write_text("hush-hush\n")
    said = cli("submit", file, to=server.url, token_file=token, timeout=1, status=1, **on["walker"])
    assert "Stopped at step 3 of episode 1" in said
    assert message in said
    assert len(steps(server)) == 3
    assert server.posts[-1].path.endswith("/step/")
    assert json.loads(server.posts[0].body)["token"] == "hush-hush"
    [record] = lines(f"{file}.submissions.jsonl")
    assert record["status"] == "failed"
    transcript = file.parent / record["folder"] / "transcript.jsonl"
    assert str(transcript) in said
    assert [line["request"] for line in lines(transcript)[3:]] == steps(server)
    assert "hush-hush" not in said + transcript.read_text() + json.dumps(record)


def test_ctrl_c_closes_the_attempt_and_is_recorded(web, new_agent, on, lines):
    server, file = web(osim(third_step=lambda: None)), new_agent("walker")
    with started("competitor", "submit", file, *flags(to=server.url, **on["walker"])) as process:
        wait_until(lambda: len(steps(server)) == 3)
        process.send_signal(signal.SIGINT)
        assert "Interrupted at step 3 of episode 1" in process.communicate(timeout=30)[0]
    assert process.returncode == 130
    assert server.posts[-1].path == "/v1/envs/x/close/"
    assert lines(f"{file}.submissions.jsonl")[0]["status"] == "interrupted"


def test_an_observation_that_the_agent_cannot_read_is_named(web, new_agent, on):
    server = web(osim({"misc": {"time": 0}}))
    with pytest.raises(GraderError, match=r"step 1 of episode 1.*has no body_pos"):
        submit(new_agent("walker"), server.url, **on["walker"])


def test_a_grader_that_trickles_its_answer_still_meets_the_deadline(new_agent):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def trickle():
            with listener.accept()[0] as client, suppress(OSError):
                for _ in range(600):
                    client.sendall(b"H")
                    threading.Event().wait(0.05)

        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(GraderError, match=r"within 0.3 s.*No attempt was opened"):
            submit(new_agent("walker"), url, timeout=0.3)
    with pytest.raises(GraderError, match="Cannot reach the grader"):
        submit(new_agent("walker"), url)


def test_a_redis_step_with_no_answer_is_withdrawn_and_not_sent_again(redis_port, new_agent, on):
    server, queue = (
        redis.Redis("127.0.0.1", redis_port, password="open-sesame"),
        "osim-rl::a::commands",
    )
    state = STATE | {"misc": {"time": np.float64(0.5)}, "muscles": {7: np.float32([0.3])}}

    def answer_twice():
        for kind in ("PONG", "ENV_CREATE_RESPONSE"):
            command = msgpack.unpackb(server.brpop(queue, 4)[1])
            reply = {"type": f"OSIM_RL.{kind}", "payload": {"observation": state}}
            server.rpush(command["response_channel"], msgpack_numpy.packb(reply))

    file = new_agent("walker")
    threading.Thread(target=answer_twice, daemon=True).start()
    url = f"redis://:open-sesame@127.0.0.1:{redis_port}?service=a"
    with server, pytest.raises(GraderError, match=r"step 1 of episode 1\. No grader answered"):
        submit(file, url, timeout=1, **on["walker"])
    assert server.llen(queue) == 0


def test_an_array_of_pickles_from_a_grader_is_refused():
    with pytest.raises(ValueError, match="other than numbers"):
        from_msgpack(msgpack_numpy.packb(np.array([{}], object)))
    assert from_msgpack(msgpack_numpy.packb([np.eye(2), np.int8(3)])) == [[[1, 0], [0, 1]], 3]


def test_another_competition_is_one_small_class_and_the_run_keeps_the_record(
    cli, trained, lines, tmp_path, monkeypatch
):
    (tmp_path / "fair.py").write_text(
        """
class Fair:
    token_variable = "FAIR_TOKEN"
    def __init__(self, entry): self.entry = entry
    def check(self): self.entry.say(f"checked with {self.entry.token}")
    def send(self, folder): return {"actors": self.entry.agent.policy.actors}
"""
    )
    (package := tmp_path / "fair-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: fair\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[competitor.targets]\nfair = fair:Fair\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("FAIR_TOKEN", "hush-hush")
    run = shutil.copytree(trained.path, tmp_path / "run")
    assert "checked with ***" in cli("submit", run, to="fair", pick="ensemble")
    cli("submit", run / "latest.agent", to="fair://anywhere")
    record = lines(run / "submissions.jsonl")
    actors = trained.agent("ensemble").policy.actors
    assert [(line["status"], line["actors"]) for line in record] == [("sent", actors), ("sent", 1)]
    assert (
        competitor.load(run / record[0]["folder"] / "submitted.agent").policy.actors == actors > 1
    )


@pytest.mark.parametrize(
    ("to", "message"),
    [
        ("myochalenge", "Did you mean myochallenge?"),
        ("http://team:hush-hush@127.0.0.1:1", "A token goes in --token-file"),
        ("http://127.0.0.1:port", "http(s)://HOST[:PORT]"),
        ("http", "http(s)://HOST[:PORT]"),
        ("redis://:hush-hush@127.0.0.1/first", "redis://HOST[:PORT][/DB]"),
    ],
)
def test_a_mistyped_target_is_explained(cli, new_agent, to, message):
    said = cli("submit", new_agent("walker"), to=to, status=1)
    assert message in said
    assert "hush-hush" not in said
