#!/usr/bin/env bash
# Installs the real clients that the `installed` tests point at `lanyard serve` and `lanyard acp`:
# OpenCode's SDK and command line, and the Agent Client Protocol's SDK. Needs npm.
set -euo pipefail
tools=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}/server
platform=$(node -p 'process.platform + "-" + process.arch')
packages=(
    @agentclientprotocol/sdk@2.14.0
    @opencode-ai/sdk@1.19.6
    "opencode-$platform@1.19.5"
)

[[ -f $tools/installed && $(<"$tools/installed") == "${packages[*]}" ]] && exit 0
mkdir -p "$tools"
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$tools" "${packages[@]}"
ln -sf "node_modules/opencode-$platform/bin/opencode" "$tools/opencode1"
echo "${packages[*]}" >"$tools/installed"
