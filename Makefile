# Each target makes the virtual environment it needs under .venvs/ and rebuilds what changed.

PYTHON ?= python3
VENVS := .venvs
DEV := $(VENVS)/dev/bin
PYTEST_ARGS ?=
PIP_INSTALL := pip install --quiet --disable-pip-version-check --no-compile
UV_INSTALL := $(VENVS)/uv/bin/uv pip install --quiet --system-certs
BUILD_REQUIRES := $(shell sed -n 's/^requires = \[\(.*\)\]/\1/p' pyproject.toml | tr -d ,)
CYTHON := $(shell find recordio -name '*.pyx' -o -name '*.pxd')
UNIT_TESTS := -m pytest -q --ignore=tests/interop --numprocesses=auto --maxprocesses=8 --dist=worksteal

# A module is compiled when it is first imported, and only then: most of each package never is, and
# many tests start a new interpreter.
unexport PYTHONDONTWRITEBYTECODE
# The idle threads of OpenMP and OpenBLAS spin, on cores that other tests need.
test test-%: export OMP_NUM_THREADS = 1

.PHONY: build demo test lint proto clean

# Installing builds the extensions too, with the tools that later builds use.
$(VENVS)/dev/ready: pyproject.toml
	$(PYTHON) -m venv $(VENVS)/dev
	$(DEV)/python -m $(PIP_INSTALL) $(BUILD_REQUIRES) wheel
	$(DEV)/python -m $(PIP_INSTALL) --no-build-isolation --editable '.[dev]'
	touch $@ $(VENVS)/dev/built

# Cython does not notice other directives.
$(VENVS)/dev/built: setup.py $(CYTHON) $(shell find recordio -name '*.h') | $(VENVS)/dev/ready
	$(if $(filter setup.py,$?),rm -rf build/cython)
	$(DEV)/python setup.py --quiet build_ext --inplace
	touch $@

# uv installs several times as fast as pip.
$(VENVS)/uv/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m $(PIP_INSTALL) uv==0.13.15
	touch $@

build: $(VENVS)/dev/ready
	@$(MAKE) --no-print-directory --silent $(VENVS)/dev/built

demo: build
	$(DEV)/python examples/demo.py

test: build
	$(DEV)/python $(UNIT_TESTS) $(PYTEST_ARGS)

lint: build
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	@PATH='$(abspath $(DEV))':"$$PATH" cython-lint $(CYTHON)
	$(DEV)/mypy
	$(DEV)/python tools/check_imports.py
	$(DEV)/python tools/check_gil.py

# This release of protoc gives code that runs on protobuf 3.20 and everything later.
proto:
	$(PYTHON) -m venv $(VENVS)/proto
	$(VENVS)/proto/bin/python -m $(PIP_INSTALL) grpcio-tools==1.62.3 'setuptools<80'
	$(VENVS)/proto/bin/python -m grpc_tools.protoc -Irecordio/proto=proto --python_out=. --pyi_out=. \
		recordio/proto/feature.proto recordio/proto/example.proto

clean:
	rm -rf build dist $(VENVS) *.egg-info
	find recordio -name '*.so' -delete

include $(wildcard */*.mk tests/*/*.mk)
