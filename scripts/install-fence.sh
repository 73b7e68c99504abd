#!/usr/bin/env bash
# Installs Go and pytest, for the tests of real toolchains inside the fence.
# Needs micromamba and python3. Those tests also use the machine's cargo, npm, make and cc.
set -euo pipefail

folder=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}
mkdir -p "$folder"
cd "$folder"

if [ ! -x go/bin/go ]; then
  micromamba create --quiet --yes --prefix ./go --channel conda-forge go-nocgo=1.26.3
fi

if [ ! -x pytest/bin/pytest ]; then
  python3 -m venv pytest
  pytest/bin/pip install --quiet pytest==8.4.2
fi
