#!/usr/bin/env bash
# Submit it from an environment with torch and fem-ml. If time runs out, submit it again: it goes on where it was.
#SBATCH --job-name=fem-ml-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=00:45:00
#SBATCH --requeue
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node "$SLURM_GPUS_ON_NODE" \
    --rdzv-backend c10d --rdzv-id "$SLURM_JOB_ID" --rdzv-endpoint "$first_node:$((20000 + SLURM_JOB_ID % 10000))" \
    -m fem_ml fracture train runs.h5 -o surrogate --batch 256 --minutes 30 "$@"
