#!/usr/bin/env bash
# usage: build.sh PYTHON FOLDER
# Copies the project to FOLDER/project, with extensions that $CC builds as $RECORDIO_CFLAGS say. With
# the tests in the copy too, no path that they derive from their own place leads to the ordinary build.
set -euo pipefail
python=$1 folder=$2

# setuptools rebuilds what is older than its source, but does not notice other flags.
settings="${RECORDIO_CFLAGS:-} $(cksum < setup.py)"
if [[ $(cat "$folder/settings" 2>/dev/null) != "$settings" ]]; then
    rm -rf "$folder/extensions" "$folder/cython"
fi
mkdir -p "$folder"
echo "$settings" > "$folder/settings"
"$python" setup.py --quiet build_ext --build-lib "$folder/extensions" --build-temp "$folder/objects"

rm -rf "$folder/project"
mkdir "$folder/project"
# Only files are named: tar fails on a folder in which another run of the tests makes a cache.
find recordio tests fuzz benchmarks docs examples tools proto README.md CHANGELOG.md LICENSE \
    pyproject.toml mkdocs.yml -name __pycache__ -prune -o ! -type d ! -name '*.so' -print0 |
    tar -c --null -T - | tar -x -C "$folder/project"
for source in $(find recordio -name '*.pyx') recordio/_runtime/_cython.pyx; do
    cp "$folder/extensions/${source%.pyx}".*.so "$folder/project/$(dirname "$source")"
done
