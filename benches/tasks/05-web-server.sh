#!/bin/bash
# Terminal-Bench style: a server from apt, asked over the sandbox's own loopback.
# Image: debian
set -euo pipefail

apt-get update
apt-get install -y nginx-light curl
nginx
curl -fsS http://localhost/ | grep -q nginx
