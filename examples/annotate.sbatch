#!/bin/bash
# Annotates one file as a Slurm job array. Each task serves the model on its own GPUs.
#
#   bash examples/annotate.sbatch pairs.jsonl MODEL SHARDS [SBATCH OPTIONS]
#
# Run it on a login node, with a3e and vLLM on the PATH, in a folder that every node can see.
#
#SBATCH --job-name=a3e
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
#SBATCH --output=a3e-%A-%a.log
set -euo pipefail

usage="usage: bash annotate.sbatch FILE MODEL SHARDS [SBATCH OPTIONS]"
file=${1:?$usage} model=${2:?$usage} shards=${3:?$usage}
loading_seconds=${LOADING_SECONDS:-1800}
most_restarts=${MOST_RESTARTS:-20}
export HF_HUB_DISABLE_TELEMETRY=1

if [[ -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
    [[ -f $file ]] || { echo "There is no file $file." >&2; exit 2; }
    # Compute nodes often have no internet, and all tasks would download at once.
    [[ -d $model ]] || hf download "$model"
    # The number of shards is passed on, so that sending a part of the array again keeps the slices.
    exec sbatch --array="1-$shards" "${@:4}" "$0" "$file" "$model" "$shards"
fi

finish() {
    if (($1 == 75 && ${SLURM_RESTART_COUNT:-0} < most_restarts)); then
        scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
    fi
    exit "$1"
}

# Other jobs may share this node, so the server gets a port and a key of its own.
port=$((20000 + SLURM_JOB_ID % 10000))
A3E_API_KEY=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
export A3E_API_KEY HF_HUB_OFFLINE=1

trap 'finish 75' USR1
trap 'kill "${server:-}" 2>/dev/null || true' EXIT
# Offline, vLLM would serve the model under the name of its folder.
exec 3< <(exec a3e serve "$model" --port "$port" -- --served-model-name "$model")
server=$!
# `a3e serve` prints one line, once the model is loaded and /health answers.
if ! read -r -t "$loading_seconds" -u 3 _; then
    echo "The server stopped, or did not load in $loading_seconds s." >&2
    exit 2
fi

a3e annotate "$file" --shard "$SLURM_ARRAY_TASK_ID/$shards" --model "$model" \
    --base-url "http://127.0.0.1:$port/v1" --concurrency "${A3E_CONCURRENCY:-256}" &
client=$!
# Two minutes before the time limit, a3e is told to save its work and exit with 75.
trap 'signalled=1; kill "$client" 2>/dev/null || true' USR1
status=0
wait "$client" || status=$?
if [[ ${signalled:-} ]]; then
    status=0
    wait "$client" || status=$?
fi
# 143: the signal came while a3e was still starting.
finish $((status == 143 ? 75 : status))
