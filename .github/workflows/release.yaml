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
          name: ${{ matrix.architecture }}
          path: dist

  publish:
    needs: build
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
          release/bundle "$GITHUB_REPOSITORY" built/{amd64,arm64}/numawatch dist
      - name: Push the images
        run: |
          podman login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          push() {
            podman manifest create "$1"
            podman manifest add "$1" "oci-archive:built/amd64/$1.tar"
            podman manifest add "$1" "oci-archive:built/arm64/$1.tar"
            podman manifest push --all "$1" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$2"
          }
          push agent "${GITHUB_REF_NAME#v}"
          push drop-in "${GITHUB_REF_NAME#v}-drop-in"
      - name: Publish the release
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
