#!/bin/bash
# SWE-bench style: a test runner that makes environments of its own.
# Image: python
set -euo pipefail

pip install tox
mkdir /testbed && cd /testbed
printf '[tox]\nskipsdist = true\n[testenv]\ndeps = pytest\ncommands = pytest\n' >tox.ini
echo 'def test_true(): assert True' >test_a.py
tox -e py
