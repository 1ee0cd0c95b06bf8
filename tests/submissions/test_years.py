"""Until 2018 osim-rl's Redis graders spoke JSON, and since then msgpack."""

import json
import threading
from dataclasses import replace

import msgpack
import pytest
import redis

import competitor
from submissions import GraderError, submit

QUEUE = "osim-rl::years::commands"


@pytest.fixture(scope="module")
def url(redis_port):
    return f"redis://:open-sesame@127.0.0.1:{redis_port}?service=years"


@pytest.fixture
def server(redis_port):
    with redis.Redis("127.0.0.1", redis_port, password="open-sesame") as server:
        yield server


def test_our_grader_answers_each_year_in_its_own_encoding(
    grading, url, server, new_agent, tmp_path
):
    walker = new_agent("walker")
    with grading(tmp_path / "scores.jsonl", redis=url):
        scores = {submit(walker, url, year=year)["score"] for year in (2017, 2019)}
        channel = "osim-rl::years::response::1"
        ping = {"type": "OSIM_RL.PING", "payload": {}, "response_channel": channel}
        unsendable = ping | {"response_channel": channel + "\udc80"}
        server.lpush(QUEUE, json.dumps(unsendable), json.dumps(ping))
        assert json.loads(server.blpop(channel, 30)[1]) == {"type": "OSIM_RL.PONG", "payload": {}}
    assert len(scores) == 1


@pytest.mark.parametrize(
    ("task", "env", "year", "read"),
    [
        ("OsimRun-v0", None, None, json.loads),
        ("OsimProsthetics-v0", None, None, json.loads),
        ("OsimRun-v0", None, 2019, msgpack.unpackb),
        ("Other-v0", None, "2018", json.loads),
        ("Other-v0", None, None, msgpack.unpackb),
        ("Other-v0", "OsimRun-v0", None, json.loads),
        ("OsimRun-v0", "StandIn-v0", None, json.loads),
    ],
)
def test_the_first_call_is_in_the_encoding_of_the_year_or_else_of_the_task(
    url, server, new_agent, task, env, year, read
):
    agent = competitor.load(path := new_agent("walker"))
    agent.task = replace(agent.task, id=task)
    agent.save(path)
    write = json.dumps if read is json.loads else msgpack.packb

    def refuse():
        command = read(server.brpop(QUEUE, 10)[1])
        error = {"type": "OSIM_RL.ERROR", "payload": f"heard {command['type']}"}
        server.rpush(command["response_channel"], write(error))

    (grader := threading.Thread(target=refuse)).start()
    with pytest.raises(GraderError, match=r"heard OSIM_RL\.PING"):
        submit(path, url, env=env, year=year, timeout=10)
    grader.join()


def test_a_year_that_would_have_no_effect_is_refused(cli):
    assert "Leave out --year" in cli("submit", "run", to="http://127.0.0.1:1", year=2017, status=1)
