# The unit tests under gcc's AddressSanitizer and UBSan, in a copy of the project.
# They spend their time in Python, so optimising would cost the compiler more than it saves them.

.PHONY: test-sanitized
test-sanitized: build
	CC=gcc tests/sanitized/build.sh $(DEV)/python build/sanitized \
		'-O0 -g1 -fsanitize=address,undefined'
	tests/sanitized/run.sh '$(abspath $(DEV))/python' '$(CURDIR)/build/sanitized' $(PYTEST_ARGS)
