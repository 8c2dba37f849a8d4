#!/bin/bash
# A job that saves before its time limit or pre-emption, and puts itself back in the queue.
# Submit it from the checkout, with the virtual environment active:
#   RANKS=8 sbatch --nodes 2 --gpus-per-node 8 --time 60 launch/slurm.sbatch dataset=reddit
# In an array, each task's number is its seed:
#   RANKS=1 sbatch --array 0-4 launch/slurm.sbatch dataset=reddit
#SBATCH --job-name bigs2v
#SBATCH --ntasks-per-node 1
#SBATCH --requeue
#SBATCH --signal B:USR1@180
#SBATCH --open-mode append
set -eu

HEAD=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export HEAD HOSTS=$SLURM_JOB_NUM_NODES JOB=$SLURM_JOB_ID PORT=$((20000 + SLURM_JOB_ID % 10000))
[ "$HOSTS" = 1 ] && recipe=one-machine.sh || recipe=several-machines.sh

srun "${LAUNCH:-launch}/$recipe" "$@" ${SLURM_ARRAY_TASK_ID:+"seed=$SLURM_ARRAY_TASK_ID"} &
step=$!

requeue() {
    # The step alone gets the signal; this script must outlive it.
    scancel --signal TERM "$SLURM_JOB_ID.0"
    wait $step && exit 0
    scontrol requeue "$SLURM_JOB_ID"
}
trap requeue USR1
# On pre-emption Slurm signals the ranks itself and requeues the job. Wait for them to save.
trap 'wait $step' TERM
wait $step
