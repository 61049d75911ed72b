#!/bin/bash
# Terminal-Bench style: apt under sudo, with no recommended packages.
# Image: debian
set -euo pipefail

sudo apt-get update -qq
sudo apt-get install -y -qq --no-install-recommends sqlite3 bc
test "$(sqlite3 :memory: 'select 6 * 7' | bc)" = 42
