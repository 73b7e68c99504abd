#!/usr/bin/env bash
# Installs the linters for the shell scripts and the workflows. Needs micromamba.
set -euo pipefail

folder=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}/shell-lint
[ -x "$folder/bin/actionlint" ] ||
  micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge actionlint=1.7.12 shellcheck=0.11.0
