#!/usr/bin/env bash
# From the project's root: install.sh PREFIX [PACKAGE...] builds environment.yml there, and installs fem-ml into it.
set -euo pipefail
prefix=$1
shift
micromamba install --yes --quiet --prefix "$prefix" --file environment.yml "$@"
"$prefix/bin/python" -m pip install --quiet --no-deps --no-build-isolation --no-cache-dir .
