#!/usr/bin/env bash
# Lints and type-checks the Python scripts, benchmarks and sample project, with what scripts/install-python-lint.sh installed.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}/python-lint
sources=(bench examples/feeds scripts)

"$folder/bin/ruff" check --no-cache --line-length 120 "${sources[@]}"
"$folder/bin/ruff" format --no-cache --line-length 120 --check "${sources[@]}"
"$folder/bin/mypy" --strict --cache-dir "$folder/cache" "${sources[@]}"
