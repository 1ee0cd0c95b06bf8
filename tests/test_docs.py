"""Runs each page's code blocks in order, in an empty folder, with the runs cut short.

A block with a `title` is saved under that name. One marked `elsewhere` needs other machines, a
service or an install, so its commands are only parsed.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import blocks, run
from testbed import free_port

from competitor.cli.main import COMMANDS
from envfarm import cli
from envfarm.commandline import Parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Later flags win.
SHORT_SHELL = """
competitor() {
  case "$1 $2" in
    "train --resume") command competitor "$@" --steps 80 ;;
    train*) command competitor "$@" --steps 60 --warmup 30 --validate-episodes 1 \\
      --max-episode-length 8 ;;
    distill*) command competitor "$@" --steps 10 --episodes 1 --workers 1 ;;
    evaluate*|rehearse*|match*|export*) command competitor "$@" --episodes 1 ;;
    *) command competitor "$@" ;;
  esac
}
pip() { python -m pip "$@" --target "$PYTHONPATH" --no-index --no-build-isolation; }
"""
SHORT_PYTHON = """
import competitor
train = competitor.train
competitor.train = lambda *a, **k: train(*a, **k | {"steps": 60, "warmup": 30})
"""


def pages_with_code():
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page)]


@pytest.mark.parametrize("page", pages_with_code())
def test_the_commands_on_a_page_work(page, tmp_path):
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "PYTHONPATH": str(tmp_path / "site"),
    }
    try:
        for language, remark, code in blocks(page):
            if title := re.fullmatch('title="(.*)"', remark):
                port = f"localhost:{free_port()} "  # as the usual one may be taken
                (tmp_path / title[1]).parent.mkdir(exist_ok=True)
                (tmp_path / title[1]).write_text(code.replace("localhost ", port))
            elif remark == "elsewhere":
                parse(code)
            else:
                command = {
                    "sh": ["bash", "-ec", SHORT_SHELL + code],
                    "python": [sys.executable, "-c", SHORT_PYTHON + code],
                }[language]
                done = subprocess.run(
                    command, cwd=tmp_path, env=variables, capture_output=True, text=True
                )
                assert done.returncode == 0, code + done.stdout + done.stderr
                if "export ENVFARM_KEY_FILE" in code:
                    variables["ENVFARM_KEY_FILE"] = str(tmp_path / "farm.key")
    finally:
        if (tmp_path / "farms.txt").exists():
            run("envfarm", "down", "--drain", 0, cwd=tmp_path, env=variables)


def parse(code):
    for line in code.replace("\\\n", "").splitlines():
        words = [
            word for word in shlex.split(line, comments=True) if not re.match(r"[A-Z_]+=", word)
        ]
        if commands := {"competitor": COMMANDS, "envfarm": cli.COMMANDS}.get(words[0]):
            parser = Parser(prog=words[0])
            parser.add_commands(commands)
            parser.parse_args(words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_script_on_a_page_exists(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    for script in re.findall(r"scripts/[\w.]*\w", text):
        assert (ROOT / script).exists()
