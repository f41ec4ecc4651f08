name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # On one release, because each clang-format lays code out a little differently.
  test:
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      options: --init
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  packages:
    strategy:
      fail-fast: false
      matrix:
        image: ["debian:12", "debian:13", "ubuntu:24.04"]
    runs-on: ubuntu-24.04
    container: ${{ matrix.image }}
    timeout-minutes: 20
    env:
      DEBIAN_FRONTEND: noninteractive
    steps:
      - uses: actions/checkout@v4
      - run: mk/packages.sh deb && make deb
      - run: apt-get install -y lintian ./build/*.deb
      - run: lintian --fail-on error,warning build/*.deb
      - run: nginx -t && hookwell --version
