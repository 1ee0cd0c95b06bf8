import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envfarm.envs.layout import Layout, LayoutError

EXAMPLE = {"b": [1], "a": {"y": 2, "x": [3, 4]}}


def test_key_order_does_not_change_the_vector():
    layout = Layout.record(EXAMPLE)
    reordered = {"a": {"x": [3, 4], "y": 2}, "b": [1]}
    assert layout.names == ["a.x[0]", "a.x[1]", "a.y", "b[0]"] == Layout.record(reordered).names
    assert layout.flatten(EXAMPLE).tolist() == layout.flatten(reordered).tolist() == [3, 4, 2, 1]


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"b": [1], "a": {"x": [3, 4]}}, "has no a.y"),
        ({"b": [1], "a": {"y": 2, "x": [3, 4, 5]}}, "a.x has 3 values, but the layout has 2"),
        ({"b": ["one"], "a": {"y": 2, "x": [3, 4]}}, "b is not an array of numbers"),
        (np.zeros(4), "has no a"),
    ],
)
def test_a_changed_observation_is_an_error_that_names_the_path(observation, message):
    with pytest.raises(LayoutError, match=message):
        Layout.record(EXAMPLE).flatten(observation)


def test_an_observation_without_numbers_or_without_end_is_refused():
    with pytest.raises(LayoutError, match="no numbers"):
        Layout.record({"note": "text"})
    endless = {}
    endless["again"] = endless
    with pytest.raises(LayoutError, match="nested more than"):
        Layout.record(endless)


nests = st.recursive(
    st.floats(-1e6, 1e6, width=32) | st.integers(-99, 99) | st.booleans(),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3)
        | st.dictionaries(st.text("abc", min_size=1, max_size=2), inner, min_size=1, max_size=3)
    ),
    max_leaves=12,
)


def numbers_in(value):
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    return [n for item in value for n in numbers_in(item)] if isinstance(value, list) else [value]


@given(nests)
def test_a_stored_layout_gives_every_number_once_under_its_own_name(observation):
    layout = Layout.from_data(json.loads(json.dumps(Layout.record(observation).to_data())))
    vector = layout.flatten(observation)
    assert vector.dtype == np.float32
    assert vector.tolist() == numbers_in(observation)
    assert len(set(layout.names)) == len(vector)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_list_of_dicts_keeps_its_length(count):
    layout = Layout.from_data(Layout.record({"rocks": [{"x": 1}, {"x": 2}]}).to_data())
    with pytest.raises(LayoutError, match=f"rocks has {count} items, but the layout has 2"):
        layout.flatten({"rocks": [{"x": 1}] * count})


@pytest.mark.parametrize(
    ("observation", "names"),
    [
        ({"a.b": 1, "a": {"b": 2}, "c.d": 3}, ["a.b", 'observation["a.b"]', "c.d"]),
        ({"x": {"v": [1], "v[0]": 2}}, ["x.v[0]", 'x["v[0]"]']),
        ({0: 1, "observation": [2]}, ["observation[0]", "observation[0]#2"]),
    ],
)
def test_features_that_would_share_a_name_get_their_own_and_no_others_change(observation, names):
    assert Layout.record(observation).names == names


KEYS = st.text('a.[]0"#2', max_size=4) | st.integers(0, 1)


@given(
    st.dictionaries(KEYS, st.just([0]) | st.dictionaries(KEYS, st.just(0), min_size=1), min_size=1)
)
def test_every_feature_has_one_name_and_no_name_two_features(observation):
    layout = Layout.record(observation)
    assert len(set(layout.names)) == len(layout.names) == layout.size


def test_the_parts_that_give_no_feature_are_named():
    observation = {"mission": "go", "body": {"x": [1, 2], "touch": None}, "mixed": [1, "left"]}
    layout = Layout.record(observation)
    assert layout.unread(observation | {"late": 3}) == ["mission", "body.touch", "mixed[1]", "late"]
    assert Layout.record(EXAMPLE).unread(EXAMPLE) == []


def test_arrays_flatten_as_lists_do_and_two_wrong_sizes_do_not_make_a_right():
    lists = {"a": [[1.5, 2], [3, 4]], "b": {"c": [True, False], "d": 7}}
    arrays = {"a": np.asfortranarray(lists["a"]), "b": {"c": np.array([True, False])}}
    arrays["b"]["d"] = np.int64(7)
    layout = Layout.record(lists)
    assert layout.flatten(arrays).tobytes() == layout.flatten(lists).tobytes()
    with pytest.raises(LayoutError, match="a has 3 values"):
        layout.flatten({"a": np.zeros(3), "b": {"c": np.zeros(3), "d": np.zeros(1)}})
