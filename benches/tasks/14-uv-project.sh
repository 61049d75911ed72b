#!/bin/bash
# A uv project, which is locked for every platform.
# Image: python
set -euo pipefail

pip install uv
uv init --no-workspace --vcs none /app && cd /app
uv add click httpx
uv add --dev pytest
uv run python -c 'import click, httpx, pytest'
