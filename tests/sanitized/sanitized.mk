# The unit tests under gcc's AddressSanitizer and UBSan, in a copy of the project.

.PHONY: test-sanitized
test-sanitized: build
	CC=gcc tests/sanitized/build.sh $(DEV)/python build/sanitized '-g1 -fsanitize=address,undefined'
	tests/sanitized/run.sh '$(abspath $(DEV))/python' '$(CURDIR)/build/sanitized' $(PYTEST_ARGS)
