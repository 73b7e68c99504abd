#!/usr/bin/env bash
# Rewrites crates/lanyard/hot-functions.txt from profiles of everyday use, the most common use first:
#
#   CARGO_PROFILE_RELEASE_STRIP=false cargo build --release
#   valgrind --tool=callgrind --demangle=no --compress-strings=no target/release/lanyard ...
#   scripts/hot-functions.sh callgrind.out.*
#
# The list was made from an idle interface, a one-reply `run`, an interface that shows a highlighted
# answer, and a continued `run` with a command and an edit. An outdated list costs only speed.
set -euo pipefail

# A Rust symbol ends in a hash that changes with every build, so only its start is kept.
sed -nE "s/^fn=([A-Za-z_][A-Za-z0-9_.\$]*)('[0-9]+)?\$/\1/p" "$@" |
  sed -E 's/17h[0-9a-f]{16}E.*/17h/' | cut -c1-100 | awk '!seen[$0]++' >"$(dirname "$0")/../crates/lanyard/hot-functions.txt"
