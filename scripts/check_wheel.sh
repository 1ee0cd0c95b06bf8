#!/usr/bin/env bash
# Builds a wheel from the source archive, installs it outside the checkout, and trains, scores and
# films a Hopper there. The zoo and the twin must have come along.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh lint
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

.venv/bin/python -m build --outdir "$scratch" >"$scratch/log" 2>&1 || { cat "$scratch/log"; exit 1; }
cd "$scratch"
"$checkout/.venv/bin/python" -m venv env
# Borrowing the dependencies from .venv saves minutes. A path alone does not bring the checkout along.
packages='import sysconfig; print(sysconfig.get_path("platlib"))'
"$checkout/.venv/bin/python" -c "$packages" >"$(env/bin/python -c "$packages")/borrowed.pth"
env/bin/pip install --quiet --ignore-installed --no-deps ./*.whl
env/bin/python -c 'import sys, competitor; assert competitor.__file__.startswith(sys.prefix)'
env/bin/competitor train HopperBulletEnv-v0 --out run --steps 600 --warmup 300 \
  --max-episode-length 60
env/bin/competitor evaluate run --episodes 2
env/bin/competitor play run --video hopper.mp4
test -s hopper.mp4
env/bin/competitor layout zoo:OsimRun-v0 >/dev/null
if env/bin/python -c 'import opensim' 2>/dev/null; then
  env/bin/competitor train --config zoo:OsimRun-v0 --out runner --steps 60 --validate-episodes 1
  env/bin/competitor evaluate zoo:OsimRun-v0 --env-arg engine=twin --episodes 2
fi
