# Each target makes the virtual environment it needs under .venvs/ and rebuilds what changed.

PYTHON ?= python3
VENVS := .venvs
DEV := $(VENVS)/dev/bin
PYTEST_ARGS ?=
PIP_INSTALL := pip install --quiet --disable-pip-version-check
CYTHON := $(shell find recordio -name '*.pyx' -o -name '*.pxd')

.PHONY: build demo test lint proto clean

# Installing builds the extensions too. It installs numpy and Cython afterwards, whose newer
# headers would have the next build generate the same C again.
$(VENVS)/dev/ready: pyproject.toml
	$(PYTHON) -m venv $(VENVS)/dev
	$(DEV)/python -m $(PIP_INSTALL) --editable '.[dev]'
	find build/cython -name '*.c' -exec touch {} +
	touch $@ $(VENVS)/dev/built

$(VENVS)/dev/built: setup.py $(CYTHON) $(shell find recordio -name '*.h') | $(VENVS)/dev/ready
	$(DEV)/python setup.py --quiet build_ext --inplace
	touch $@

build: $(VENVS)/dev/ready
	@$(MAKE) --no-print-directory --silent $(VENVS)/dev/built

demo: build
	$(DEV)/python examples/demo.py

test: build
	$(DEV)/python -m pytest -q --ignore=tests/interop $(PYTEST_ARGS)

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
