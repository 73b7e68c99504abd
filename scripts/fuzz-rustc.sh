#!/usr/bin/env bash
# How scripts/fuzz.sh compiles the workspace's crates: with assertions, and with the coverage
# counters that guide libFuzzer. Dependencies stay those of an ordinary release build.
exec "$@" -Copt-level=1 -Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module \
  -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table,trace-compares}
