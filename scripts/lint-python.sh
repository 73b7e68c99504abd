#!/usr/bin/env bash
# Lints and type-checks the Python scripts, with what scripts/install-python-lint.sh installed.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}/python-lint

"$folder/bin/ruff" check --no-cache --line-length 120 bench scripts
"$folder/bin/ruff" format --no-cache --line-length 120 --check bench scripts
"$folder/bin/mypy" --strict --cache-dir "$folder/cache" bench scripts
