#!/usr/bin/env bash
# Sets up, trains a Hopper until it hops, scores it and films it. Run it again to resume.
# Further arguments go to `competitor train`.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh

run=runs/hopper
if [ -e "$run/run.json" ]; then
  .venv/bin/competitor train --resume "$run" "$@"
else
  .venv/bin/competitor train HopperBulletEnv-v0 --out "$run" --steps 300000 --target-reward 2000 "$@"
fi
.venv/bin/competitor evaluate "$run"
.venv/bin/competitor play "$run" --video "$run/hopper.mp4"
