#!/usr/bin/env bash
# Runs the MyoSuite tests. MyoSuite needs an older Gymnasium and onnxruntime than .venv has, so it
# goes into .venv/myo, which borrows everything else from .venv. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh test
myo=.venv/myo

wanted="$(cat constraints*.txt | cksum) $PWD"
if [ "$(cat $myo/installed 2>/dev/null)" != "$wanted" ]; then
  echo "Installing MyoSuite into $myo."
  .venv/bin/python -m venv --clear --without-pip $myo
  packages='import sysconfig; print(sysconfig.get_path("platlib"))'
  # As a site folder, it brings the checkout along too.
  echo "import site; site.addsitedir(r'''$(.venv/bin/python -c "$packages")''')" \
    >"$($myo/bin/python -c "$packages")/borrowed.pth"
  $myo/bin/python -m pip install --quiet --no-compile --no-warn-conflicts --requirement constraints-myo.txt
  for command in competitor envfarm; do
    printf '#!/bin/sh\nexec "$(dirname "$0")/python" -P -m %s "$@"\n' $command >$myo/bin/$command
    chmod +x $myo/bin/$command
  done
  echo "$wanted" >$myo/installed
fi

# If MyoSuite does not import, both files are skipped, and pytest fails for want of tests.
exec $myo/bin/python -m pytest tests/competitor/tasks/test_myosuite.py \
  tests/envfarm/envs/test_mujoco.py "$@"
