"""Runs `evalmc` on words from our parent, so that no command line shows the token to `ps`."""

import json
import runpy
import sys

from envfarm import children

if __name__ == "__main__":
    channel = children.adopt()
    sys.argv[1:] = json.loads(channel.receive())
    runpy.run_module("evalmc", run_name="__main__")
