#!/usr/bin/env bash
# usage: run.sh PYTHON ATHERIS FOLDER TARGET [libFuzzer's flags] [inputs]
# Fuzzes the copy that tests/builds/build.sh made with clang. All paths must be absolute.
set -euo pipefail
python=$1 atheris=$2 folder=$3 target=$4
shift 4
cd "$folder/project"

# Python leaks at exit. With its own allocator, AddressSanitizer would not see small objects.
export ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:quarantine_size_mb=32
export UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc PYTHONPATH=$PWD:$atheris
LD_PRELOAD=$atheris/asan_with_fuzzer.so exec "$python" -m fuzz "$target" "$folder" \
    -len_control=0 -timeout=30 -malloc_limit_mb=512 -rss_limit_mb=3072 -print_final_stats=1 "$@"
