#!/bin/bash
# A Node project with an install script, installed again from its lock, and a command through npx.
# Image: debian
set -euo pipefail

mkdir /app && cd /app
npm init --yes
npm install greet hooked
npm ci
test -e node_modules/hooked/ran
cd / && npx --yes greet
