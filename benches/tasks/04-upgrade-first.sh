#!/bin/bash
# A Dockerfile habit: upgrade all, install, and clean up.
# Image: debian
set -euo pipefail

apt-get update && apt-get upgrade -y
apt-get install -y tmux file
apt-get clean && rm -rf /var/lib/apt/lists/*
tmux -V
