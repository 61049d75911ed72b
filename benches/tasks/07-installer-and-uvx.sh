#!/bin/bash
# Terminal-Bench's test runner: curl from apt, a redirected installer, and uvx.
# Image: debian
set -euo pipefail

apt-get update
apt-get install -y curl python3
curl -LsSf "$SITE/install.sh" | sh
printf 'def test_sum():\n    assert 1 + 1 == 2\n' >/test_sum.py
~/.local/bin/uvx -w pytest==8.4.1 -w pytest-json-ctrf==0.3.5 pytest --ctrf /ctrf.json /test_sum.py
