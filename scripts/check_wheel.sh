#!/usr/bin/env bash
# Builds a wheel from the source archive, installs it outside the checkout, and trains, scores and
# films a Hopper there.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh lint
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

.venv/bin/python -m build --outdir "$scratch" >"$scratch/log" 2>&1 || { cat "$scratch/log"; exit 1; }
cd "$scratch"
"$checkout/.venv/bin/python" -m venv env
env/bin/pip install --quiet --no-compile --constraint "$checkout/constraints.txt" ./*.whl
env/bin/competitor train HopperBulletEnv-v0 --out run --steps 600 --warmup 300 \
  --max-episode-length 60
env/bin/competitor evaluate run --episodes 2
env/bin/competitor play run --video hopper.mp4
test -s hopper.mp4
