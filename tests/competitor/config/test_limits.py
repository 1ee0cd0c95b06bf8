"""Settings past a limit of size or nesting are refused at once, in a few words."""

import time
from argparse import ArgumentTypeError

import pytest

from competitor.config.config import Config
from competitor.config.request import Request
from competitor.errors import SettingsError
from competitor.settings import read_config
from envfarm.commandline import pair

DEEP, LONG = "nested more than 32 deep", "more than 200 characters"


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def refusal(call, *arguments):
    began = time.process_time()
    with pytest.raises((SettingsError, ArgumentTypeError)) as caught:
        call(*arguments)
    assert time.process_time() - began < 2
    assert len(str(caught.value)) < 500
    return str(caught.value)


FILES = {
    "dotted key": ("a." * 30_000 + "a = 1", DEEP),
    "quoted parts": ("[" + '"a" . ' * 30_000 + "a]", DEEP),
    "arrays": ("a = " + "[" * 2000 + "]" * 2000, DEEP),
    "tables": ("env-args = " + "{a = " * 400 + "1" + "}" * 400, DEEP),
    "both at once": ("[" + "a." * 20 + "a]\n" + "b." * 20 + "b = 1", DEEP),
    "number": ("steps = " + "9" * 5001, LONG),
    "hexadecimal": ("steps = 0x" + "f" * 5001, LONG),
    "key": ("k" * 900_000 + " = 1", LONG),
    "quoted key": (f'"{"k " * 400_000}" = 1', LONG),
    "repeated key": (f'["{"k " * 100_000}"]\n' * 2, "line 2"),
    "open strings": ('a = """\\' * 50_000, "not valid TOML"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_config_file_past_a_limit_is_refused_by_it(tmp_path, case):
    text, message = FILES[case]
    (tmp_path / "big.toml").write_text(text)
    assert message in refusal(read_config, tmp_path / "big.toml")


def test_brackets_and_dots_in_text_and_comments_count_for_nothing(tmp_path):
    noise = "[.{" * 100 + "x" * 300
    text = f'# it\'s {noise}\na = \'{noise}\'\nb = """\n\\"{noise}"""\nc = {[0.5] * 99}'
    (tmp_path / "fine.toml").write_text(text)
    assert read_config(tmp_path / "fine.toml") == {"a": noise, "b": f'"{noise}', "c": [0.5] * 99}


@pytest.mark.parametrize(
    "text",
    ["a=" + "[" * n + "]" * n for n in (40, 400, 5000)]
    + ["a=" + "9" * 5001, f"a=[{'9' * 5001}]", "a=" + "9" * 400, "k" * 9000 + "=1"],
    ids=range(7),
)
def test_an_env_argument_past_a_limit_is_not_taken_for_text(text):
    assert refusal(pair, text).endswith((DEEP, LONG))


def test_long_text_is_still_an_env_argument():
    assert pair("map=" + "F." * 500) == ("map", "F." * 500)


def test_values_from_python_and_flags_meet_the_same_limits():
    loop = []
    loop += [loop, loop]
    for value in (nested(400), loop):
        assert DEEP in refusal(Request.of, None, {"env_args": {"a": value}}, {})
        assert DEEP in refusal(Config.of, {"stage": [{"at_step": 1, "env_args": {"a": value}}]})
    assert DEEP in refusal(Config.of, {"stage": ["a." * 30_000 + "a = 1"]})
    for value in (10**5000, "9" * 5001, "-" + "0" * 5000 + "1", "x" * 10**6, nested(2000)):
        for name in ("steps", "time_limit", "reproducible"):
            assert f"--{name.replace('_', '-')} must be" in refusal(Config.of, {name: value})
