#!/bin/bash
# Multi-SWE-bench style: a crate with build scripts among its dependencies.
# Image: compilers
set -euo pipefail

cargo new --lib --vcs none /testbed && cd /testbed
cargo add anyhow semver
cargo add --dev tempfile
cargo test
