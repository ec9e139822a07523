# Installs the last commit into clean environments, for example:
#   make test-install PYTHON=python3.10 INSTALL_ARGS='--numpy 1.26 wheel sdist git'
# The wheel takes its extensions from `build` where it can. The other forms compile their own.

INSTALL_ARGS ?= wheel

.PHONY: test-install
test-install: build
	$(PYTHON) tests/packaging/install.py $(INSTALL_ARGS)
