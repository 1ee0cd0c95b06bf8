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

wanted="$(cat pyproject.toml setup.py constraints*.txt $(find competitor -name "*.[ch]" | sort) | cksum) $PWD"
stale=
for part in base "$@"; do
  [ "$(cat ".venv/installed-$part" 2>/dev/null)" = "$wanted" ] || stale=yes
done
if [ -n "$stale" ]; then
  .venv/bin/python scripts/preflight.py --extras "$@" >.venv/constraints.txt
  echo "Installing into .venv. The first time takes a few minutes."
  extras=$(IFS=,; echo "$*")
  .venv/bin/python -m pip install --quiet --constraint .venv/constraints.txt \
    --editable ".${extras:+[$extras]}"
  for part in base "$@"; do
    echo "$wanted" >".venv/installed-$part"
  done
fi
