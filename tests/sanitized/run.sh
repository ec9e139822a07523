#!/usr/bin/env bash
# usage: run.sh PYTHON FOLDER [pytest's arguments]
# Runs the unit tests of the copy that tests/builds/build.sh made with gcc. Both paths must be absolute.
set -euo pipefail
python=$1 reports=$2/reports
cd "$2/project"
shift 2
rm -rf "$reports"
mkdir "$reports"

# Reports go to files, so that one counts even from a subprocess that was expected to fail. gcc's
# UBSan only writes to stderr, so it aborts, which AddressSanitizer reports. Python leaks at exit.
export ASAN_OPTIONS="log_path='$reports/report':handle_abort=1:detect_leaks=0"
ASAN_OPTIONS+=:allocator_may_return_null=1:malloc_context_size=4:quarantine_size_mb=64
export UBSAN_OPTIONS="log_path='$reports/report':abort_on_error=1:print_stacktrace=1"
export PYTHONPATH=$PWD:$PWD/tests/sanitized/site
export PYTHONMALLOC=malloc RECORDIO_EXAMPLES=${RECORDIO_EXAMPLES:-20}

run_half() {
    # AddressSanitizer wraps C++ exceptions only if their library is there from the start.
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libubsan.so) libstdc++.so.6" \
        "$python" -m pytest -q -p tests.sanitized.instrumented -p no:faulthandler --capture=sys \
        --ignore=tests/interop -m 'not measures_memory and not forks_beside_threads' "$@"
}

# Not pytest-xdist, whose workers have a second thread: a fork while that one is inside
# AddressSanitizer's allocator can leave the child waiting for its lock for ever.
status=0
run_half --half=0 "$@" > "$reports/../other-half.log" 2>&1 &
other=$!
run_half --half=1 "$@" || status=$?
wait $other || status=$?
cat "$reports/../other-half.log"
if grep -rqE 'ERROR: |runtime error' "$reports"; then
    cat "$reports"/* >&2
    exit 1
fi
exit $status
