#!/usr/bin/env bash
# Submit it from an activated environment. If time runs out, submit it again: it goes on where it was.
#SBATCH --job-name=fem-ml-generate
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=32
#SBATCH --mem-per-cpu=1G
#SBATCH --time=00:30:00
#SBATCH --requeue
set -euo pipefail

mpiexec -n "$SLURM_NTASKS" fem-ml fracture generate --samples 20000 --seed 1 -o runs.h5 "$@"
