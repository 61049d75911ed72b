#!/bin/bash
# A C extension that is built from its sdist, although it has wheels.
# Image: compilers
set -euo pipefail

apt-get update
apt-get install -y --no-install-recommends python3-dev python3-venv
python3 -m venv /venv
/venv/bin/pip install --no-binary markupsafe markupsafe
/venv/bin/python -c 'import markupsafe._speedups'
