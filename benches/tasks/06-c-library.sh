#!/bin/bash
# Terminal-Bench style: a -dev package, and a program that links it.
# Image: compilers
set -euo pipefail

apt-get update
apt-get install -y libpng-dev pkg-config
printf '#include <png.h>\nint main(void) { return png_access_version_number() < 10600; }\n' >/a.c
read -ra flags < <(pkg-config --cflags --libs libpng)
gcc /a.c -o /a "${flags[@]}" && /a
