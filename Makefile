# Each target makes the virtual environment it needs under .venvs/ and rebuilds what changed.

PYTHON ?= python3
VENVS := .venvs
DEV := $(VENVS)/dev/bin
PYTEST_ARGS ?=

.PHONY: build demo test lint proto clean

$(VENVS)/dev/ready: pyproject.toml
	$(PYTHON) -m venv $(VENVS)/dev
	$(DEV)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

build: $(VENVS)/dev/ready
	$(DEV)/python setup.py --quiet build_ext --inplace

demo: build
	$(DEV)/python examples/demo.py

test: build
	$(DEV)/python -m pytest -q --ignore=tests/interop $(PYTEST_ARGS)

lint: build
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/cython-lint $$(find recordio -name '*.pyx' -o -name '*.pxd')
	$(DEV)/mypy

# This release of protoc gives code that runs on protobuf 3.20 and everything later.
proto:
	$(PYTHON) -m venv $(VENVS)/proto
	$(VENVS)/proto/bin/python -m pip install --quiet grpcio-tools==1.62.3 'setuptools<80'
	$(VENVS)/proto/bin/python -m grpc_tools.protoc -Irecordio/proto=proto --python_out=. --pyi_out=. \
		recordio/proto/feature.proto recordio/proto/example.proto

clean:
	rm -rf build dist $(VENVS) *.egg-info
	find recordio -name '*.so' -delete

include $(wildcard */*.mk tests/*/*.mk)
