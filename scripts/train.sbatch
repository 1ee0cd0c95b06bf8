#!/usr/bin/env bash
# A farm on each node of a Slurm job, and the trainer on the first. Submit it again to carry on.
# Usage, with the environment activated and from a folder that the nodes share:
#   sbatch scripts/train.sbatch ID RUN [options of `competitor train`]
#SBATCH --job-name=competitor
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=08:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail
env_id=$1 run=$2
shift 2

work=$(mktemp -d "$PWD/.farms-XXXXXX")
port=$((20000 + SLURM_JOB_ID % 10000))
envfarm keygen "$work/key" >/dev/null
export ENVFARM_KEY_FILE=$work/key
scontrol show hostnames "$SLURM_JOB_NODELIST" | sed "s/\$/:$port/" >"$work/farms.txt"

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" envfarm serve --env "$env_id" --host 0.0.0.0 \
  --port "$port" --capacity "$SLURM_CPUS_PER_TASK" &
farms=$!
trap 'kill "$farms" 2>/dev/null; rm -rf "$work"' EXIT
for _ in $(seq 120); do # farms that are later than this join the run when they are up
  if envfarm status "$work/farms.txt" >/dev/null 2>&1; then break; fi
  kill -0 "$farms"
  sleep 1
done

place=("$env_id" --out "$run")
if [ -e "$run/run.json" ]; then place=(--resume "$run"); fi
competitor train "${place[@]}" --farm "$work/farms.txt" "$@" &
trainer=$!
trap 'kill -TERM "$trainer"' TERM # two minutes before the job's end, so that the run saves
wait "$trainer" || wait "$trainer"
