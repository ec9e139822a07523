# Installs the last commit into clean environments, for example:
#   make test-install-3.10 INSTALL_ARGS='--numpy 1.26 wheel sdist git'
# The wheel takes its extensions from `build` where it can. The other forms compile their own.

INSTALL_ARGS ?= wheel
INSTALL = tests/packaging/install.py --uv $(VENVS)/uv/bin/uv $(INSTALL_ARGS)

.PHONY: test-install test-extras
test-extras: INSTALL_ARGS = --extras wheel
test-install test-extras: build $(VENVS)/uv/ready
	$(DEV)/python $(INSTALL)

test-install-%: $(VENVS)/python-%/ready $(VENVS)/uv/ready
	RECORDIO_CFLAGS='$(PYTHONS_CFLAGS)' $(VENVS)/python-$*/bin/python $(INSTALL)
