#!/bin/bash
# Terminal-Bench style: apt, pip and an archive in one setup.
# Image: debian
set -euo pipefail

export DEBIAN_FRONTEND=noninteractive
apt-get update && apt-get install -y --no-install-recommends python3-pip curl ca-certificates unzip
pip3 install --break-system-packages pyyaml
curl -fsSLO "$SITE/release/tool.zip" && unzip -q tool.zip
python3 -c 'import yaml; assert yaml.safe_load(open("tool.yaml")) == {"ready": True}'
