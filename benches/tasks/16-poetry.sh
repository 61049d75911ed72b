#!/bin/bash
# A Poetry project, with no lockfile yet.
# Image: python
set -euo pipefail

python3 -m venv /opt/poetry && /opt/poetry/bin/pip install poetry
/opt/poetry/bin/poetry new /app && cd /app
/opt/poetry/bin/poetry add click
/opt/poetry/bin/poetry run python -c 'import click'
