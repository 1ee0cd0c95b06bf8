"""What crosses the network, counted by a relay in front of a real farm."""

import gc
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from support import SIMS, TARGET, TINY, serving

import competitor
from envfarm import Farmer, FarmUnreachable
from envfarm.client.shelf import Shelf
from envfarm.net import address


@contextmanager
def counted(farm):
    sizes = []

    def pump(source, sink):
        with suppress(OSError), source, sink:
            while data := source.recv(1 << 16):
                sizes.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                ends = server.accept()[0], socket.create_connection(address.parse(farm))
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}", sizes
        server.shutdown(socket.SHUT_RDWR)


def test_a_large_actor_and_an_ensemble_leave_the_bytes_within_twice_the_transitions(tmp_path):
    env, steps, size = f"{SIMS}/toys.py:Wide", 12_000, 4 * (200 + 1 + 1)
    settings = TINY | {"hidden": 256, "workers": 3, "updates_per_step": 0.005, "warmup": 6000}
    with serving(env, capacity=3) as farm, counted(farm.address) as (relay, sizes):
        run = competitor.train(
            env, tmp_path / "run", farm=relay, steps=steps, validate_interval=4000, **settings
        )
    assert run.agent("ensemble").policy.actors > 1
    assert 1.3 < sum(sizes) / (steps * size) < 2


def test_a_young_run_is_sent_its_small_actor_often(tmp_path):
    env, actor_bytes = f"{SIMS}/toys.py:Wide", 4 * 200 * 128
    settings = TINY | {"hidden": 128, "workers": 1, "updates_per_step": 0.05, "warmup": 500}
    with serving(env, capacity=1) as farm, counted(farm.address) as (relay, sizes):
        competitor.train(env, tmp_path / "run", farm=relay, steps=2500, run_ahead=1, **settings)
    assert sum(sizes) - 2500 * 4 * 202 > 40 * actor_bytes


class Thing:
    pass


def test_a_shelf_sends_a_thing_once_and_lets_go_of_what_has_died(toy_farm):
    farmer, encoded = Farmer(toy_farm), []
    with farmer.acq_env(TARGET, timeout=10) as one, farmer.acq_env(TARGET, timeout=10) as other:
        shelf = Shelf(lambda: farmer.connect(one.address), lambda _: encoded.append(1) or b"x")
        for env in (one, other):
            shelf.admit(env)
        kept, dropped = Thing(), Thing()
        keys = shelf.keys([kept, dropped])
        assert shelf.keys([dropped, kept]) == keys[::-1]
        assert len(encoded) == 2
        del dropped
        gc.collect()
        shelf.keys([Thing()])
        one.start("rollout", {"cast": [None, None]}, keys=keys[:1])
        assert one.finish() == []
        other.start("rollout", {}, keys=keys[1:])
        with pytest.raises(FarmUnreachable, match="no longer has"):
            other.finish()
    with pytest.raises(FarmUnreachable, match="no longer has"):  # it went with its last lease
        shelf.keys([Thing()])
