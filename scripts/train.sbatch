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
#SBATCH --no-kill
set -euo pipefail
env_id=$1 run=$2
shift 2

work=$(mktemp -d "$PWD/.farms-XXXXXX")
port=$((20000 + SLURM_JOB_ID % 10000))
envfarm keygen "$work/key" >/dev/null
export ENVFARM_KEY_FILE=$work/key
farms=()

trap 'kill "${farms[@]}" 2>/dev/null || true; rm -rf "$work"' EXIT

# A step for each node: Slurm ends a step that loses a node, even in a job that goes on.
for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
  echo "$node:$port" >>"$work/farms.txt"
  srun --no-kill --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    envfarm serve --env "$env_id" --host 0.0.0.0 --port "$port" --capacity "$SLURM_CPUS_PER_TASK" &
  farms+=($!)
done
for _ in $(seq 120); do # farms that are later than this join the run when they are up
  answering=$(envfarm status "$work/farms.txt" 2>/dev/null | grep -c " leased" || true)
  alive=$(jobs -rp | wc -l)
  if [ "$alive" = 0 ]; then
    echo "No farm started. Their errors are above." >&2
    exit 1
  fi
  if [ "$answering" -ge "$alive" ]; then break; fi
  sleep 1
done

place=("$env_id" --out "$run")
if [ -e "$run/run.json" ]; then place=(--resume "$run"); fi
competitor train "${place[@]}" --farm "$work/farms.txt" "$@" &
trainer=$!
trap 'kill -TERM "$trainer"' TERM # two minutes before the job's end, so that the run saves
wait "$trainer" || wait "$trainer"
