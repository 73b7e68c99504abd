#!/usr/bin/env bash
# Lints the shell scripts and the workflows, with what scripts/install-shell-lint.sh installed.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}/shell-lint/bin:$PATH

shellcheck .ci/run scripts/*.sh
actionlint .github/workflows/*.yml examples/github-actions.yml
