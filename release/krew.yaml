# The krew manifest for `kubectl numa`. release/bundle fills in the names in angle brackets for each release.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: numa
spec:
  version: v<VERSION>
  homepage: https://github.com/<REPOSITORY>
  shortDescription: See what is free in each node's NUMA zones
  description: |
    Shows the NUMA zones of every node and which pods hold their CPUs, memory
    and devices, predicts whether the kubelet would admit a pod, and finds
    missing or stale NodeResourceTopology objects.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: https://github.com/<REPOSITORY>/releases/download/v<VERSION>/numawatch-linux-amd64.tar.gz
      sha256: "<SHA256 linux-amd64>"
      bin: numawatch
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: https://github.com/<REPOSITORY>/releases/download/v<VERSION>/numawatch-linux-arm64.tar.gz
      sha256: "<SHA256 linux-arm64>"
      bin: numawatch
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: https://github.com/<REPOSITORY>/releases/download/v<VERSION>/numawatch-darwin-amd64.tar.gz
      sha256: "<SHA256 darwin-amd64>"
      bin: numawatch
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: https://github.com/<REPOSITORY>/releases/download/v<VERSION>/numawatch-darwin-arm64.tar.gz
      sha256: "<SHA256 darwin-arm64>"
      bin: numawatch
    - selector:
        matchLabels: {os: windows, arch: amd64}
      uri: https://github.com/<REPOSITORY>/releases/download/v<VERSION>/numawatch-windows-amd64.tar.gz
      sha256: "<SHA256 windows-amd64>"
      bin: numawatch.exe
