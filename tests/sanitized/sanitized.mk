# The unit tests under gcc's AddressSanitizer and UBSan, in a copy of the project.
# They spend their time in Python, so optimising would cost the compiler more than it saves them.

# Python's own flags include -fwrapv, which would hide signed overflow.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv -fno-omit-frame-pointer

.PHONY: test-sanitized
test-sanitized: build
	CC=gcc RECORDIO_CFLAGS='-O0 -g1 $(SANITIZE)' tests/builds/build.sh $(DEV)/python build/sanitized
	tests/sanitized/run.sh '$(abspath $(DEV))/python' '$(CURDIR)/build/sanitized' $(PYTEST_ARGS)
