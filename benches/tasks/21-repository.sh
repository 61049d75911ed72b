#!/bin/bash
# SWE-bench style: a clone, reset to the task's commit, and installed.
# Image: python
# Allow: git:forge.example/o/calc@v1
set -euo pipefail

apt-get update && apt-get install -y --no-install-recommends git
git clone -o origin https://forge.example/o/calc /testbed && cd /testbed
git reset --hard v1
git remote remove origin
python3 -m pip install -e . pytest
pytest
