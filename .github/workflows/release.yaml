# Pushing the tag vVERSION publishes the images, the chart, the manifests and the kubectl plugin.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the crate's version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: sudo apt-get update && sudo apt-get install --yes busybox-static
      - run: |
          install -D "$(release/static-binary)" dist/numawatch
          release/oci_image.py dist/numawatch dist/agent.tar
          release/oci_image.py dist/numawatch dist/drop-in.tar --drop-in "$(command -v busybox)"
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.architecture }}
          path: dist

  # These have the commands that need no node.
  laptops:
    needs: check
    strategy:
      matrix:
        include:
          - {platform: darwin-amd64, target: x86_64-apple-darwin, runner: macos-latest, program: numawatch}
          - {platform: darwin-arm64, target: aarch64-apple-darwin, runner: macos-latest, program: numawatch}
          - {platform: windows-amd64, target: x86_64-pc-windows-msvc, runner: windows-latest, program: numawatch.exe}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      # Windows would otherwise need the Visual C++ runtime installed.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      # The sysfs fixtures have names that Windows cannot hold.
      - run: git config --global core.protectNTFS false
      - uses: actions/checkout@v4
        with:
          sparse-checkout: |
            proto
            src
            tests/data
      - run: rustup target add ${{ matrix.target }}
      - run: cargo build --release --locked --target ${{ matrix.target }}
      - name: It opens a snapshot
        run: target/${{ matrix.target }}/release/${{ matrix.program }} top --from tests/data/snapshot-v1-full.json
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/${{ matrix.target }}/release/${{ matrix.program }}

  publish:
    needs: [build, laptops]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Bundle
        run: |
          chmod +x built/*/numawatch
          release/bundle "$GITHUB_REPOSITORY" built dist
      - name: Push the images
        run: |
          podman login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          push() {
            podman manifest create "$1"
            podman manifest add "$1" "oci-archive:built/linux-amd64/$1.tar"
            podman manifest add "$1" "oci-archive:built/linux-arm64/$1.tar"
            podman manifest push --all "$1" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$2"
          }
          push agent "${GITHUB_REF_NAME#v}"
          push drop-in "${GITHUB_REF_NAME#v}-drop-in"
      - name: Publish the release
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
