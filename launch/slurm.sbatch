#!/bin/bash
# A job that saves before its time limit or pre-emption, and puts itself back in the queue.
# Submit it from the checkout, with the virtual environment active:
#   RANKS=8 sbatch --nodes 2 --gpus-per-node 8 -c 32 --time 60 launch/slurm.sbatch dataset=reddit
# In an array, each task's number is its seed:
#   RANKS=1 sbatch --array 0-4 launch/slurm.sbatch dataset=reddit
#SBATCH --job-name bigs2v
#SBATCH --ntasks-per-node 1
# A host's ranks are one task, and share these. Flags of sbatch replace them.
#SBATCH --cpus-per-task 8
#SBATCH --mem-per-cpu 4G
#SBATCH --requeue
#SBATCH --signal B:USR1@180
#SBATCH --open-mode append
set -eu

HEAD=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export HEAD HOSTS=$SLURM_JOB_NUM_NODES JOB=$SLURM_JOB_ID PORT=$((20000 + SLURM_JOB_ID % 10000))
[ "$HOSTS" = 1 ] && recipe=one-machine.sh || recipe=several-machines.sh

# One task of an array has the whole array's job id, so a task goes by its own name.
own=$SLURM_JOB_ID
[ -z "${SLURM_ARRAY_TASK_ID:-}" ] || own=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# Some versions of srun do not inherit the CPUs.
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" "${LAUNCH:-launch}/$recipe" "$@" \
    ${SLURM_ARRAY_TASK_ID:+"seed=$SLURM_ARRAY_TASK_ID"} &
step=$!

requeue() {
    # The step alone gets the signal; this script must outlive it.
    scancel --signal TERM "$own.0"
    wait $step && exit 0
    scontrol requeue "$own"
}
trap requeue USR1
# On pre-emption Slurm signals the ranks itself and requeues the job. Wait for them to save.
trap 'wait $step' TERM
wait $step
