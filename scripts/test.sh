#!/usr/bin/env bash
# Sets up and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh test
# Three workers keep two cores busy, as tests often wait for other processes.
exec .venv/bin/python -m pytest --numprocesses 3 --dist worksteal "$@"
