#!/bin/sh
# Train on this machine with several ranks, and restart from the last checkpoint if one dies.
#   RANKS=8 launch/one-machine.sh dataset=reddit run=runs/reddit
set -eu
# Restarts can fail to connect when workers reuse the launcher's store.
export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1
# The seconds that ranks get to save after a signal.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT="${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-120}"
exec torchrun --standalone --local-addr 127.0.0.1 --nproc_per_node "${RANKS:-gpu}" \
    --max-restarts "${RESTARTS:-3}" --signals-to-handle SIGTERM,SIGINT,SIGHUP,SIGUSR1 \
    -m bigs2v.train "$@"
