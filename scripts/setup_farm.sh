#!/usr/bin/env bash
# Installs what a farm machine needs, which leaves out torch, into an environment of its own.
# Usage: scripts/setup_farm.sh [FOLDER [PACKAGE...]]     The default folder is ~/envfarm.
set -euo pipefail
folder=$(realpath -m "${1:-$HOME/envfarm}")
cd "$(dirname "$0")/.."

if [ ! -x "$folder/bin/pip" ]; then
  python=${PYTHON:-python3}
  # PyBullet has wheels for 3.11 alone.
  if [ -z "${PYTHON:-}" ] && python3.11 -c '' 2>/dev/null; then python=python3.11; fi
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "Python 3.11 or newer is needed. Install it, or name it: PYTHON=/path/to/python" >&2
    exit 1
  fi
  "$python" -m venv "$folder"
fi
"$folder/bin/python" scripts/preflight.py "${@:2}" >"$folder/constraints.txt"
mapfile -t needed < <("$folder/bin/python" - <<'PYTHON'
import tomllib

with open("pyproject.toml", "rb") as file:
    for line in tomllib.load(file)["project"]["dependencies"]:
        if not line.startswith(("torch", "tensorboardX", "imageio-ffmpeg", "tqdm")):
            print(line)
PYTHON
)
"$folder/bin/pip" install --quiet --constraint "$folder/constraints.txt" "${needed[@]}" "${@:2}"
"$folder/bin/pip" install --quiet --no-deps --force-reinstall .
echo "Installed. Give \`envfarm up\` this: --python $folder/bin/python"
