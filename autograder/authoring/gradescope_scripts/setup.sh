#!/usr/bin/env bash
# Gradescope runs this once, as root, when it builds the autograder's image.
# Anywhere but in /autograder/source, it installs only into this folder.
set -euo pipefail
cd "$(dirname "$0")"

# Each is tried, since a name on PATH may be a version manager's shim with no Python behind it.
find_python() {
    local each usable='import sys, ctypes, ensurepip; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
    while read -r each; do
        if "$each" -c "$usable" </dev/null &>/dev/null; then
            echo "$each"
            return
        fi
    done < <(type -aP python3.14 python3.13 python3.12 python3.11 python3)
}

python=$(find_python)
if ! "${python:-false}" -c 'import ctypes; ctypes.CDLL("libseccomp.so.2")' 2>/dev/null; then
    if [[ $PWD != /autograder/source ]]; then
        missing=${python:+libseccomp2}
        echo "This needs ${missing:-Python 3.11 to 3.14, with venv}. Install it, and run this again." >&2
        exit 1
    fi
    export DEBIAN_FRONTEND=noninteractive
    apt-get update --quiet
    apt-get install --quiet --yes --no-install-recommends binutils ca-certificates libseccomp2 python3-venv
    python=$(find_python)
fi
if [[ -z $python ]]; then  # Ubuntu 22.04, the default image, has Python 3.10
    python3 -m venv /opt/uv
    /opt/uv/bin/pip install --quiet uv
    export UV_PYTHON_INSTALL_DIR=/opt/python
    /opt/uv/bin/uv python install --no-bin 3.12
    python=$(/opt/uv/bin/uv python find --managed-python 3.12)
fi

chmod go= course  # the solutions and the hidden tests
KERNEL_COURSE_PINS=sim PIP_NO_CACHE_DIR=1 "$python" run --version
