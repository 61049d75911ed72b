#!/bin/bash
# Terminal-Bench style: git, whose version has an epoch, on a local repository.
# Image: debian
set -euo pipefail

apt update && apt install -y git
git init -q /repo && cd /repo
git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first
test "$(git log --format=%s)" = first
