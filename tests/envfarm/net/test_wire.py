import struct
from collections import OrderedDict
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from gymnasium import spaces as gym_spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from envfarm.envs import spaces
from envfarm.net import wire

dtypes = hnp.boolean_dtypes() | hnp.integer_dtypes() | hnp.floating_dtypes()
arrays = hnp.arrays(dtypes, hnp.array_shapes(min_dims=0, min_side=0, max_side=3))
scalars = hnp.arrays(dtypes, ()).map(lambda array: array[()])
plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
values = st.recursive(
    plain | arrays | scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=3)
    ),
    max_leaves=8,
)


def exactly(value):
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return [(key, exactly(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    return repr(value)


@given(values)
def test_values_come_back_with_their_types_shapes_and_bits(value):
    assert exactly(wire.decode(wire.encode(value))) == exactly(value)


def test_a_strided_array_arrives_whole_and_writable():
    sent = np.arange(12.0).reshape(3, 4).T[::2]
    received = wire.decode(wire.encode(OrderedDict(a=sent)))["a"]
    assert received.tolist() == sent.tolist()
    assert received.flags.writeable


@given(values, st.data())
def test_a_damaged_message_raises_only_the_wire_error(value, data):
    message = bytearray(wire.encode(value))
    message[data.draw(st.integers(0, len(message) - 1))] = data.draw(st.integers(0, 255))
    with suppress(wire.WireError):
        wire.decode(bytes(message))
    with pytest.raises(wire.WireError):
        wire.decode(wire.encode(value)[:-1])


@pytest.mark.parametrize(
    "message",
    [
        msgpack.packb(msgpack.ExtType(1, struct.pack("<8sBQ", b"|O8", 1, 1) + bytes(8))),
        msgpack.packb(msgpack.ExtType(1, struct.pack("<8sBQ", b"<f4", 1, 2**60) + bytes(4))),
        b"\x91" * 100_000 + b"\x00",
    ],
    ids=["an array of objects", "a shape that lies", "deep nesting"],
)
def test_a_message_that_is_not_plain_data_is_refused(message):
    with pytest.raises(wire.WireError):
        wire.decode(message)


@pytest.mark.parametrize("text", [np.str_("ab"), np.array(["ab"]), np.array(["ab"], ">U2")])
def test_text_in_an_array_must_be_unicode(text):
    message = wire.encode(text)
    assert wire.decode(message) == text
    with pytest.raises(wire.WireError, match="not Unicode"):
        wire.decode(message[:-4] + b"\xff" * 4)


def test_an_object_is_refused_unless_loss_is_allowed():
    with pytest.raises(wire.WireError, match="range is not data"):
        wire.encode({"a": range(3)})
    assert wire.decode(wire.encode({"a": range(3)}, lossy=True)) == {"a": "range(0, 3)"}


def test_spaces_cross_the_wire():
    space = gym_spaces.Dict(
        [
            ("z", gym_spaces.Box(0, 255, (2, 3), np.uint8)),
            ("free", gym_spaces.Box(-np.inf, np.inf, (2,), np.float64)),
            ("a", gym_spaces.Tuple([gym_spaces.Discrete(3, start=-1), gym_spaces.MultiBinary(4)])),
            ("m", gym_spaces.MultiDiscrete([2, 5], start=[1, 0])),
            ("t", gym_spaces.Text(5)),
        ]
    )
    received = spaces.build(wire.decode(wire.encode(spaces.describe(space))))
    assert received == space
    assert list(received) == list(space)


def test_nesting_and_the_count_of_values_have_limits():
    assert wire.decode(b"\x91" * (wire.MAX_DEPTH - 1) + b"\x90")
    with pytest.raises(wire.WireError, match="nested more than 100 deep"):
        wire.decode(b"\x91" * wire.MAX_DEPTH + b"\x90")
    with pytest.raises(wire.WireError, match="over 1048576 values"):
        wire.decode(msgpack.packb([[0] * 1000] * 1100))


def test_the_decoder_survives_fuzzing():
    from fuzz_wire import fuzz

    outcomes = fuzz(30_000, seed=0)
    assert min(outcomes["read"], outcomes["refused"]) > 1000
