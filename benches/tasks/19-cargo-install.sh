#!/bin/bash
# A program from crates.io.
# Image: compilers
set -euo pipefail

cargo install --debug --root /opt/tools rustfilt
test "$(/opt/tools/bin/rustfilt _ZN3foo3barE)" = foo::bar
