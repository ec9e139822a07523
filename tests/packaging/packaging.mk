# Installs the last commit into clean environments, for example:
#   make test-install PYTHON=python3.10 INSTALL_ARGS='--numpy 1.26 wheel sdist git'

INSTALL_ARGS ?= wheel
# What is checked here is the packaging, and optimising would triple the time.
INSTALL_CFLAGS ?= -O0 -g0

.PHONY: test-install
test-install:
	RECORDIO_CFLAGS="$(INSTALL_CFLAGS)" $(PYTHON) tests/packaging/install.py $(INSTALL_ARGS)
