#!/usr/bin/env bash
# Installs the real MCP server, language servers, formatter and plugin library that the `installed`
# tests use, and the checkers for scripts/lint-js.sh. Needs npm and micromamba.
set -euo pipefail
tools=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}/extensions
packages=(
    @modelcontextprotocol/sdk@1.32.3
    @modelcontextprotocol/server-everything@2026.8.31
    @opencode-ai/plugin@1.19.6
    @types/node@22.15.3
    bun@1.5.0
    oxlint@1.100.0
    prettier@3.10.3
    typescript@7.1.2
)
programs=(gopls=0.20.0 go-nocgo=1.25 nodejs=24)

wanted="${packages[*]} ${programs[*]}"
[[ -f $tools/installed && $(<"$tools/installed") == "$wanted" ]] && exit 0
mkdir -p "$tools"
npm install --silent --no-audit --no-fund --prefix "$tools" "${packages[@]}"
micromamba create --quiet --yes --prefix "$tools/conda" --channel conda-forge "${programs[@]}"
echo "$wanted" >"$tools/installed"
