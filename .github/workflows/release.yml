# Builds what a release consists of, and keeps it as artifacts of the run. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUST: "1.95"

jobs:
  wheel:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64 }
          - { runner: ubuntu-24.04-arm, arch: aarch64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.arch }}
          manylinux: 2_28
          rust-toolchain: ${{ env.RUST }}
          args: --profile production --out dist
      - name: Install it without Rust, and open a door
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          "$RUNNER_TEMP/venv/bin/door-suite" --help
          .github/smoke "$RUNNER_TEMP/venv/bin/door"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.arch }}
          path: dist/*.whl
          if-no-files-found: error

  static:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64 }
          - { runner: ubuntu-24.04-arm, arch: aarch64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      # glibc, and not musl: the gate's list of system calls is that of glibc.
      TARGET: ${{ matrix.arch }}-unknown-linux-gnu
      NAME: door-${{ matrix.arch }}-linux
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install "$RUST" --profile minimal
          RUSTFLAGS='-C target-feature=+crt-static' cargo "+$RUST" build --locked --profile production --target "$TARGET"
          install -D "target/$TARGET/production/door" "dist/$NAME"
          (cd dist && sha256sum "$NAME" >"$NAME.sha256")
      - name: Check that it is static, and open a door
        run: |
          file "dist/$NAME" | grep -E 'static(ally|-pie) linked'
          .github/smoke "dist/$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.NAME }}
          path: dist/
          if-no-files-found: error
