#!/usr/bin/env bash
# Installs the project into .venv, at the versions in constraints.txt. Quick once that is done.
# Usage: scripts/setup.sh [EXTRA...]     PYTHON names the interpreter for a new .venv.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
  found=
  # 3.11 first: PyBullet has wheels for it, and takes minutes to compile for later versions.
  for python in ${PYTHON:-python3.11 python3 python3.12 python3.13 python}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      found=$python
      break
    fi
  done
  if [ -z "$found" ]; then
    echo "Python 3.11 or newer is needed. Install it, or name it: PYTHON=/path/to/python" >&2
    exit 1
  fi
  if ! "$found" -m venv .venv; then
    echo "Could not make .venv. On Debian or Ubuntu: sudo apt install python3-venv" >&2
    exit 1
  fi
fi

extras=$(IFS=,; echo "$*")
stamp=".venv/installed-${extras:-base}"
wanted=$(cat pyproject.toml setup.py constraints.txt competitor/agents/*.c | cksum)
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted $PWD" ]; then
  echo "Installing into .venv. The first time takes a few minutes."
  .venv/bin/python -m pip install --quiet --constraint constraints.txt \
    --editable ".${extras:+[$extras]}"
  echo "$wanted $PWD" >"$stamp"
fi
