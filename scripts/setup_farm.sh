#!/usr/bin/env bash
# Installs what a farm machine needs, which leaves out torch, into an environment of its own.
# Usage: scripts/setup_farm.sh [FOLDER [PACKAGE...]]     The default folder is ~/envfarm.
set -euo pipefail
folder=$(realpath -m "${1:-$HOME/envfarm}")
cd "$(dirname "$0")/.."

[ -x "$folder/bin/pip" ] || "${PYTHON:-python3}" -m venv "$folder"
mapfile -t needed < <("$folder/bin/python" - <<'PYTHON'
import tomllib

with open("pyproject.toml", "rb") as file:
    for line in tomllib.load(file)["project"]["dependencies"]:
        if not line.startswith(("torch", "tensorboardX", "imageio-ffmpeg", "tqdm")):
            print(line)
PYTHON
)
"$folder/bin/pip" install --quiet --constraint constraints.txt "${needed[@]}" "${@:2}"
"$folder/bin/pip" install --quiet --no-deps --force-reinstall .
echo "Installed. Give \`envfarm up\` this: --python $folder/bin/python"
