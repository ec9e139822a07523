# Cross-builds for ARM64 with the flags of a release, and runs the tests of the native code under
# QEMU. It needs micromamba, and Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.

ARM64 := $(abspath $(VENVS))/arm64
ARM64_PYTHON := 3.11
ARM64_TESTS ?= tests/tfrecord/test_crc.py tests/arrayrecord/test_arrayrecord_reading.py \
	$(patsubst %,tests/example/parse/test_%.py,values quick_paths against_protobuf conformance ids) \
	tests/example/encode/test_encode_properties.py tests/example/values tests/example/codecs \
	tests/released

.PHONY: test-arm64

# Python takes the script for itself, so the interpreters that tests start are emulated too.
$(ARM64)/ready: pyproject.toml | $(VENVS)/uv/ready
	$(CONDA_CREATE) --platform linux-aarch64 --no-pyc python=$(ARM64_PYTHON)
	$(UV_INSTALL) --python-platform aarch64-manylinux_2_28 --python-version $(ARM64_PYTHON) \
		--target $(@D)/lib/python$(ARM64_PYTHON)/site-packages -r pyproject.toml --extra test
	printf '%s\n' '#!/bin/sh' \
		'exec qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu neoverse-n1 -0 "$$0" "$(@D)/bin/python" "$$@"' \
		> $(@D)/bin/emulated-python
	chmod +x $(@D)/bin/emulated-python
	touch $@

test-arm64: build $(ARM64)/ready
	CC=aarch64-linux-gnu-gcc LDSHARED='aarch64-linux-gnu-gcc -shared' \
		CPPFLAGS='-I$(ARM64)/include/python$(ARM64_PYTHON)' \
		SETUPTOOLS_EXT_SUFFIX=.cpython-$(subst .,,$(ARM64_PYTHON))-aarch64-linux-gnu.so \
		tests/builds/build.sh $(DEV)/python build/arm64
	cd build/arm64/project && PYTHONPATH="$$PWD" RECORDIO_EXAMPLES=$${RECORDIO_EXAMPLES:-20} \
		$(ARM64)/bin/emulated-python $(UNIT_TESTS) tests/builds $(ARM64_TESTS) $(PYTEST_ARGS)
