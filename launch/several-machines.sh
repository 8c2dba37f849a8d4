#!/bin/bash
# Run this on every host, from the same folder of a shared file system. HEAD is one of the hosts.
#   HOSTS=2 HEAD=10.0.0.1 RANKS=8 launch/several-machines.sh dataset=reddit run=runs/reddit
set -eu
: "${HOSTS:?set HOSTS to the number of hosts}" "${HEAD:?set HEAD to the address of one of them}"

# A host's name often resolves to loopback, so ask the routing table how others reach this one.
head=$(python -c 'import socket, sys; print(socket.gethostbyname(sys.argv[1]))' "$HEAD")
address=$(ip -o route get "$head" | sed 's/.* src \([^ ]*\).*/\1/')
interface=$(ip -o address show to "$address" | awk '{ print $2; exit }')
[ "$address" = "$head" ] && is_head=true || is_head=false

export GLOO_SOCKET_IFNAME="${GLOO_SOCKET_IFNAME:-$interface}"
# NCCL takes a name as a prefix, unless it starts with =.
export NCCL_SOCKET_IFNAME="${NCCL_SOCKET_IFNAME:-=$interface}"
# Restarts can fail to connect when workers reuse the launcher's store.
export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1
# The seconds that ranks get to save after a signal.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT="${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-120}"

launcher='' stopping=''
trap 'stopping=1; kill -TERM $launcher' TERM INT USR1

# torchrun restarts dead ranks, but gives up when its host loses the head. So start it again.
for _ in $(seq "${ATTEMPTS:-3}"); do
    torchrun --nnodes "$HOSTS" --nproc_per_node "${RANKS:-gpu}" --max-restarts "${RESTARTS:-3}" \
        --rdzv-backend c10d --rdzv-endpoint "$head:${PORT:-29400}" --rdzv-id "${JOB:-bigs2v}" \
        --rdzv-conf "is_host=$is_head,read_timeout=${PATIENCE_SECONDS:-60}" \
        --local-addr "$address" -m bigs2v.train "$@" &
    launcher=$!
    wait $launcher && exit 0
    if [ -n "$stopping" ]; then
        wait $launcher || true
        exit 75
    fi
    sleep 5
done
exit 1
