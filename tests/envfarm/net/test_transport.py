"""Keys, and peers that speak the wrong protocol."""

import itertools
import os
import pickle
import select
import socket
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import msgpack
import pytest
from Pyro4 import errors, message, socketutil, util
from support import COUNTER, fails, serving, succeeds, wait_until

from envfarm import Farmer, FarmUnreachable, KeyRefused, Mismatch
from envfarm.net import address, tls, transport, wire

PICKLE, MSGPACK = util.PickleSerializer.serializer_id, util.MsgpackSerializer.serializer_id
HELLO = msgpack.packb({"handshake": transport.PROTOCOL})


class LeavesAMark:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture(scope="module")
def farm():
    with serving(COUNTER) as process:
        yield process


@contextmanager
def echo_server(key=None):
    session = SimpleNamespace(call=lambda _, payload: wire.RESULT + payload, close=lambda: None)
    with transport.Server(address.Address("127.0.0.1", 0), key, lambda _: session, 60) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server.address
        server.shutdown()


def connect(farm):
    return socketutil.SocketConnection(socket.create_connection(address.parse(farm.address), 20))


def exchange(connection, kind, data, serializer=MSGPACK, flags=0):
    """The farm's reply, or None if it hung up."""
    connection.send(message.Message(kind, data, serializer, flags, 1).to_bytes())
    with suppress(errors.ConnectionClosedError):
        return message.Message.recv(connection)


def test_a_farm_does_not_unpickle(farm, tmp_path):
    data = pickle.dumps(LeavesAMark(tmp_path / "mark"))
    reply = exchange(connect(farm), message.MSG_CONNECT, data, PICKLE)
    assert reply is None or reply.type == message.MSG_CONNECTFAIL
    connection = connect(farm)
    assert exchange(connection, message.MSG_CONNECT, HELLO).type == message.MSG_CONNECTOK
    assert exchange(connection, message.MSG_INVOKE, data, PICKLE) is None
    assert not (tmp_path / "mark").exists()


def test_a_farm_builds_no_objects_from_tagged_dicts(farm):
    tagged = {"__class__": "builtins.ValueError", "__exception__": True, "args": ["built"]}
    connection = connect(farm)
    exchange(connection, message.MSG_CONNECT, HELLO)
    call = msgpack.packb(("envfarm", "call", (tagged, b""), {}))
    assert b"cannot do {'__class__'" in exchange(connection, message.MSG_INVOKE, call).data


@pytest.mark.parametrize("kind", [message.MSG_CONNECTOK, message.MSG_CONNECTFAIL])
def test_a_client_does_not_unpickle(kind, tmp_path):
    def answer(server):
        connection = socketutil.SocketConnection(server.accept()[0])
        message.Message.recv(connection)
        data = pickle.dumps(LeavesAMark(tmp_path / "mark"))
        connection.send(message.Message(kind, data, PICKLE, 0, 1).to_bytes())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        with pytest.raises(FarmUnreachable):
            Farmer(f"127.0.0.1:{server.getsockname()[1]}").acq_env(COUNTER)
    assert not (tmp_path / "mark").exists()


def test_an_oversized_or_compressed_message_is_refused_by_its_header(farm):
    huge = message.Message(message.MSG_CONNECT, b"", MSGPACK, 0, 1)
    huge.data_size = 1 << 30
    connection = connect(farm)
    connection.send(huge.to_bytes())
    assert b"not accepted" in message.Message.recv(connection).data
    connection = connect(farm)
    exchange(connection, message.MSG_CONNECT, HELLO)
    assert exchange(connection, message.MSG_INVOKE, b"x", flags=message.FLAGS_COMPRESSED) is None


def test_silent_and_babbling_peers_block_nobody(farm):
    peers = [connect(farm) for _ in range(60)]
    peers[0].send(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    with Farmer(farm.address).acq_env() as env:
        assert env.reset()[0] == 0


def test_only_the_farms_own_key_opens_it(farm, tmp_path, monkeypatch):
    key, other = tmp_path / "farm.key", tmp_path / "other.key"
    for file in (key, other):
        succeeds("envfarm", "keygen", file)
    assert key.stat().st_mode & 0o077 == 0
    assert "File exists" in fails("envfarm", "keygen", key)
    with serving(COUNTER, key_file=key) as locked:
        with pytest.raises(KeyRefused, match="needs a key"):
            Farmer(locked.address).acq_env()
        for wrong in (Farmer(locked.address, key_file=other), Farmer(farm.address, key_file=key)):
            with pytest.raises(KeyRefused, match="does not hold this key"):
                wrong.acq_env()
        other.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
        monkeypatch.setenv("ENVFARM_KEY_FILE", str(other))
        assert Farmer(locked.address).acq_env().reset()[0] == 0


def test_a_crowd_of_strangers_makes_way_and_a_connection_too_many_is_told(monkeypatch):
    monkeypatch.setattr(transport, "MAX_STRANGERS", 3)
    monkeypatch.setattr(transport, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(transport, "HANDSHAKE_SECONDS", 200)
    with echo_server() as place:
        silent = [socket.create_connection(place, 20) for _ in range(6)]
        wait_until(lambda: len(select.select(silent, [], [], 0)[0]) == 3)  # hung up on
        clients = []
        for _ in range(2):
            clients.append(transport.Connection(place, None))
            assert clients[-1].call("echo", 5, 20) == 5
        with pytest.raises(FarmUnreachable, match="2 connections, which is its limit"):
            transport.Connection(place, None).call("echo", 5, 20)


def test_a_peer_that_drips_its_greeting_meets_one_deadline(monkeypatch):
    monkeypatch.setattr(transport, "HANDSHAKE_SECONDS", 0.3)
    greeting = message.Message(message.MSG_CONNECT, HELLO + bytes(3000), MSGPACK, 0, 1).to_bytes()
    with echo_server() as place, socket.create_connection(place) as peer, pytest.raises(OSError):
        for byte in greeting[:1000]:
            peer.send(bytes([byte]))
            time.sleep(0.02)


@pytest.mark.parametrize("with_tls", [False, True])
def test_large_calls_sent_before_their_replies_are_read_do_not_jam(with_tls):
    key = tls.generate() if with_tls else None
    with echo_server(key) as place:
        client = transport.Connection(place, key)
        for i in range(3):
            client.send("echo", bytes([i]) * 12_000_000, 60)
        assert [client.receive(60) == bytes([i]) * 12_000_000 for i in range(3)] == [True] * 3


def test_another_protocol_is_refused_by_name(farm, monkeypatch):
    monkeypatch.setattr(transport, "PROTOCOL", "envfarm 7")
    with pytest.raises(Mismatch, match=r"'envfarm 7' .*this farm speaks 'envfarm 1'"):
        Farmer(farm.address).acq_env(COUNTER)


def test_mutual_tls_admits_only_those_whom_both_sides_trust(farm, tmp_path):
    ours, other, plain, trusting = (tmp_path / name for name in "abcd")
    succeeds("envfarm", "keygen", "--tls", ours)
    other.write_bytes(tls.generate())
    plain.write_text("a shared secret of some length")
    certificate = ours.read_text().partition("-----END PRIVATE KEY-----")[2]
    trusting.write_text(other.read_text() + certificate)  # it trusts the farm, but not the reverse
    with serving(COUNTER, key_file=ours) as locked:
        for wrong in (None, other, plain, trusting):
            with pytest.raises((KeyRefused, FarmUnreachable) if wrong == trusting else KeyRefused):
                Farmer(locked.address, wrong).acq_env(COUNTER)
        with pytest.raises(KeyRefused):
            Farmer(farm.address, ours).acq_env(COUNTER)
        ours.write_bytes(b"\xef\xbb\xbf" + ours.read_bytes().replace(b"\n", b"\r\n"))
        env = Farmer(locked.address, ours).acq_env()
        assert env.reset()[0] == 0
        assert env._connection.stream.sock.version() == "TLSv1.3"


def test_a_farm_survives_fuzzed_calls(farm):
    from fuzz_wire import mutations

    good = [
        ("acquire", {"id": COUNTER, "args": {}}),
        ("enlist", {"id": COUNTER, "args": {}, "members": [0]}),
        ("batch", [{0: ["render", b"\x80"]}, 1]),
        ("status", True),
    ]
    for method, arguments in good:
        connection = connect(farm)
        exchange(connection, message.MSG_CONNECT, HELLO)
        for payload in itertools.islice(mutations([wire.encode(arguments)], seed=1), 150):
            call = msgpack.packb(("envfarm", "call", (method, payload), {}))
            reply = exchange(connection, message.MSG_INVOKE, call)
            assert not reply.flags & message.FLAGS_EXCEPTION, (method, payload, reply.data)
        connection.close()
    assert Farmer(farm.address).acq_env(timeout=30).reset()[0] == 0
