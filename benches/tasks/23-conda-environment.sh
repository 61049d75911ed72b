#!/bin/bash
# SWE-bench style: a conda environment with a pip section, activated and tested.
# Image: debian
set -euo pipefail

cat >environment.yml <<END
name: testbed
channels: [conda-forge]
dependencies:
  - python=3.11
  - pyyaml
  - pip
  - pip: [pytest]
END
micromamba create --yes --file environment.yml
printf 'import yaml\ndef test_it():\n    assert yaml.safe_load("a: 1") == {"a": 1}\n' >test_it.py
micromamba run --name testbed pytest test_it.py
