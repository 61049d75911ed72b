#!/bin/bash
# SWE-bench style: a setup.py that computes what it needs, and fetches for its build.
# Image: python
set -euo pipefail

mkdir /testbed && cd /testbed
cat >setup.py <<'END'
from setuptools import setup
setup(name="old", version="1", setup_requires=["pytest-runner"], install_requires=["".join(reversed("xis"))])
END
python3 -m venv /venv
/venv/bin/pip install .
/venv/bin/python -c 'import six'
