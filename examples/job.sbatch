#!/bin/bash
#SBATCH --job-name=hello
#SBATCH --ntasks=2
#SBATCH --time=5
srun --label echo hello from job "$SLURM_JOB_NAME"
