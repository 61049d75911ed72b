#!/bin/bash
# Terminal-Bench style: a tool from apt, and a check of its output.
# Image: debian
set -euo pipefail

apt-get update
apt-get install -y jq
test "$(echo '[{"n": 2}, {"n": 5}]' | jq 'map(.n) | add')" = 7
