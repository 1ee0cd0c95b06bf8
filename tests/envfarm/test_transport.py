"""Keys, and peers that speak the wrong protocol."""

import os
import pickle
import socket
import threading
from contextlib import suppress

import msgpack
import pytest
from Pyro4 import errors, message, socketutil, util
from support import COUNTER, fails, serving, succeeds

from envfarm import Farmer, FarmUnreachable, KeyRefused, address, transport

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
