#!/usr/bin/env bash
# Installs the linter and type checker for the Python scripts, and the library whose types they use.
set -euo pipefail

folder=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}/python-lint
[ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 gguf==0.19.0
