#!/bin/bash
# The usual opening: a virtual environment, with new packaging tools.
# Image: python
set -euo pipefail

python3 -m venv /venv
/venv/bin/pip install --upgrade pip setuptools wheel
/venv/bin/pip install 'flask>=3' requests
/venv/bin/python -c 'import flask, requests'
