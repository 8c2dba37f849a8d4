#!/bin/sh
# Install bigs2v and its development tools in a virtual environment: setup.sh PYTHON VENV TORCH
set -eu
python=$1 venv=$2 wanted=$3
torch='torch>=2.15'

pip() { "$venv/bin/python" -m pip --disable-pip-version-check --quiet "$@"; }

installed_build() {
    "$venv/bin/python" -c 'import torch
print("cuda" if torch.version.cuda else "cpu")' 2>/dev/null
}

case $wanted in
    auto) if nvidia-smi -L >/dev/null 2>&1; then build=cuda; else build=cpu; fi ;;
    cpu | cuda) build=$wanted ;;
    *) echo "error: TORCH must be auto, cpu or cuda, not $wanted" >&2; exit 1 ;;
esac

[ -x "$venv/bin/python" ] || "$python" -m venv "$venv"

installed=$(installed_build || true)
if [ -z "$installed" ] || { [ "$wanted" != auto ] && [ "$installed" != "$build" ]; }; then
    echo "Installing torch for $build in $venv"
    [ -z "$installed" ] || pip uninstall --yes torch
    # On Linux the usual torch brings gigabytes of CUDA. Elsewhere it is the CPU build.
    if [ "$build" = cpu ] && [ "$(uname -s)" = Linux ]; then
        pip install --retries 1 --index-url https://download.pytorch.org/whl/cpu "$torch" ||
            echo "No CPU build of torch could be had, so the usual one is installed." >&2
    fi
fi

echo "Installing bigs2v in $venv"
pip install --editable '.[dev]'
# An editable install leaves this to the first run, which may not be allowed to write it.
"$venv/bin/python" -m compileall -q bigs2v
