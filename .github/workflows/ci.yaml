name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: rust:1-bookworm
      # The system tests open system-wide counters, and make namespaces and cgroups.
      options: --privileged
      # Overlay mounts need a real file system below them.
      volumes: ["/tmp"]
    steps:
      - uses: actions/checkout@v4
        with:
          # A test installs from this clone, which a shallow one cannot serve.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: bash .ci/run

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # Built on Debian 12, so that the binary also runs on systems older than the runner.
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the crate's version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo test --locked
      - run: cargo build --release --locked
      - name: Pack
        run: |
          deploy/debian/build target/release/hwc-exporter dist
          version=$(target/release/hwc-exporter --version | cut -d ' ' -f 2)
          tar -czf "dist/hwc-exporter-$version-linux-$(uname -m).tar.gz" \
            README.md LICENSE-* docs config/hwc-exporter.yaml dashboards/*.json \
            deploy/prometheus/rules.yaml deploy/slurm deploy/systemd \
            -C target/release hwc-exporter
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: helm package helm --destination dist
      - run: sha256sum -- * | tee ../SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
