#!/usr/bin/env bash
# Fuzzes the given targets, or all, side by side: scripts/fuzz.sh [SECONDS [TARGET...]]
# Needs libFuzzer.a (Debian: libfuzzer-19-dev); LIBFUZZER names it if it is elsewhere.
# Each target keeps its log, its corpus and the inputs that broke it in target/fuzz/TARGET.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."
root=$PWD
seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(crates/fuzz/seeds/*)
installed=(/usr/lib/llvm-*/lib/libFuzzer.a)
library=${LIBFUZZER:-${installed[0]:?install libFuzzer, or set LIBFUZZER}}

RUSTC_WORKSPACE_WRAPPER=$root/scripts/fuzz-rustc.sh \
  cargo rustc --release -p lanyard-fuzz --features libfuzzer --bin fuzz -- -Clink-arg={"$library",-lstdc++}

fuzz() {
  mkdir -p "target/fuzz/$1/corpus"
  cd "target/fuzz/$1"
  rm -f panic-*
  FUZZ_TARGET=$1 "$root/target/release/fuzz" corpus "$root/crates/fuzz/seeds/$1" -dict="$root/crates/fuzz/dictionary" \
    -max_total_time="$seconds" -max_len=2048 -timeout=60 -print_final_stats=1 2>log || {
    echo "$1: stopped early; see $PWD/log"
    return 1
  }
  echo "$1: $(grep -o 'number_of_executed_units.*' log)"
  panics=("$PWD"/panic-*.txt)
  ((${#panics[@]} == 0)) || {
    printf '%s\n' "${panics[@]}"
    return 1
  }
}

runs=()
for target in "${targets[@]##*/}"; do
  fuzz "$target" &
  runs+=($!)
done
status=0
for run in "${runs[@]}"; do
  wait "$run" || status=1
done
exit $status
