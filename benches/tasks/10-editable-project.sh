#!/bin/bash
# SWE-bench style: an editable install with its test extra.
# Image: python
set -euo pipefail

mkdir -p /testbed/calc && cd /testbed
cat >pyproject.toml <<'END'
[build-system]
requires = ["setuptools>=64"]
build-backend = "setuptools.build_meta"
[project]
name = "calc"
version = "1"
dependencies = ["attrs"]
optional-dependencies.test = ["pytest", "pytest-cov"]
END
echo 'import attrs' >calc/__init__.py
echo 'def test_import(): import calc' >test_calc.py
python3 -m pip install -e '.[test]'
pytest --cov=calc
