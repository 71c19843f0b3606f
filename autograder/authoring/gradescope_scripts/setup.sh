#!/usr/bin/env bash
# Gradescope runs this once, as root, when it builds the autograder's image.
set -euo pipefail
cd "$(dirname "$0")"

python=$(command -v python3.14 python3.13 python3.12 python3.11 | head -n 1 || true)
if ! "${python:-false}" -c 'import ctypes, ensurepip; ctypes.CDLL("libseccomp.so.2")' 2>/dev/null; then
    # Ubuntu 22.04, the default image, has Python 3.10.
    export DEBIAN_FRONTEND=noninteractive
    apt-get update --quiet
    apt-get install --quiet --yes --no-install-recommends binutils ca-certificates libseccomp2 python3-venv
    python3 -m venv /opt/uv
    /opt/uv/bin/pip install --quiet uv
    export UV_PYTHON_INSTALL_DIR=/opt/python
    /opt/uv/bin/uv python install --no-bin 3.12
    python=$(/opt/uv/bin/uv python find --managed-python 3.12)
fi

chmod go= course  # the solutions and the hidden tests
KERNEL_COURSE_PINS=sim PIP_NO_CACHE_DIR=1 "$python" run --version
