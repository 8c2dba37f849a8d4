#!/bin/sh
# Install bigs2v and its development tools in a virtual environment: setup.sh PYTHON VENV TORCH
set -eu
python=$1 venv=$2 wanted=$3
cpu_build='torch==2.13.0+cpu'

pip() { "$venv/bin/python" -m pip --disable-pip-version-check --quiet "$@"; }

installed_build() {
    "$venv/bin/python" -c 'import torch
print("cuda" + torch.version.cuda[:2] if torch.version.cuda else "cpu")' 2>/dev/null
}

# The usual torch is built for CUDA 13, which needs driver 580 and a Turing or later GPU.
needs_cuda12() {
    nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null |
        awk -F', *' '/^[0-9]/ && (int($1) < 580 || $2 < 7.5) { old = 1 } END { exit !old }'
}

case $wanted in
    auto) if nvidia-smi -L >/dev/null 2>&1; then build=cuda; else build=cpu; fi ;;
    cpu | cuda) build=$wanted ;;
    *) echo "error: TORCH must be auto, cpu or cuda, not $wanted" >&2; exit 1 ;;
esac

if [ "$build" = cuda ] && needs_cuda12; then build=cuda12; fi

[ -x "$venv/bin/python" ] || "$python" -m venv "$venv"

installed=$(installed_build || true)
case $installed in "$build"*) suits=true ;; *) suits=false ;; esac
if [ -z "$installed" ] || { [ "$wanted" != auto ] && ! $suits; }; then
    echo "Installing torch for $build in $venv"
    [ -z "$installed" ] || pip uninstall --yes torch
    # On Linux the usual torch brings gigabytes of CUDA. Elsewhere it is the CPU build.
    if [ "$build" = cpu ] && [ "$(uname -s)" = Linux ]; then
        pip install "$cpu_build" 2>/dev/null ||
            pip install --retries 1 --index-url https://download.pytorch.org/whl/cpu "$cpu_build" ||
            echo "No CPU build of torch could be had, so the usual one is installed." >&2
    elif [ "$build" = cuda12 ]; then
        # 2.14 is the last release with such a build.
        pip install --index-url https://download.pytorch.org/whl/cu126 'torch>=2.12,<2.15'
    fi
fi

echo "Installing bigs2v in $venv"
pip install --editable '.[dev]'
