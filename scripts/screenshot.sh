#!/usr/bin/env bash
# Makes docs/screenshot.svg from the tour.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build -p lanyard
cargo run -p lanyard-testkit --example screenshot -- "${CARGO_TARGET_DIR:-target}/debug/lanyard" docs/screenshot.svg
