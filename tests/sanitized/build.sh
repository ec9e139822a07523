#!/usr/bin/env bash
# usage: build.sh PYTHON FOLDER FLAGS
# Copies the project to FOLDER/project, with extensions that $CC instruments as FLAGS say. With the
# tests in the copy too, no path that they derive from their own place leads to the ordinary build.
set -euo pipefail
python=$1 folder=$2
# Python's own flags include -fwrapv, which would hide signed overflow.
export RECORDIO_CFLAGS="-O1 -fno-wrapv -fno-omit-frame-pointer -fno-sanitize-recover=all $3"

# setuptools rebuilds what is older than its source, but does not notice other flags.
if [[ $(cat "$folder/flags" 2>/dev/null) != "$RECORDIO_CFLAGS" ]]; then
    rm -rf "$folder/extensions"
fi
mkdir -p "$folder"
echo "$RECORDIO_CFLAGS" > "$folder/flags"
"$python" setup.py --quiet build_ext --build-lib "$folder/extensions" --build-temp "$folder/objects"

rm -rf "$folder/project"
mkdir "$folder/project"
# Only files are named: tar fails on a folder in which another run of the tests makes a cache.
find recordio tests fuzz benchmarks docs examples tools proto README.md CHANGELOG.md LICENSE \
    pyproject.toml -name __pycache__ -prune -o ! -type d ! -name '*.so' -print0 |
    tar -c --null -T - | tar -x -C "$folder/project"
for source in $(find recordio -name '*.pyx') recordio/_runtime/_cython.pyx; do
    cp "$folder/extensions/${source%.pyx}".*.so "$folder/project/$(dirname "$source")"
done
