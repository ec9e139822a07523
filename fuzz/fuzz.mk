# Coverage-guided fuzzing under AddressSanitizer and UBSan, which needs clang. For example:
#   make --jobs=2 fuzz
#   make fuzz-example FUZZ_SECONDS=60

FUZZ_SECONDS ?= 600
FUZZ_ARGS ?=
FUZZ_CC ?= clang
FUZZ_CFLAGS = -O1 -gline-tables-only $(SANITIZE) -fsanitize=fuzzer-no-link
FUZZ_CFLAGS += -fsanitize-ignorelist=fuzz/ignorelist.txt
FUZZ_TARGETS := $(patsubst fuzz/%.py,fuzz-%,$(filter-out fuzz/_%,$(wildcard fuzz/*.py)))
ATHERIS := $(VENVS)/atheris

.PHONY: fuzz build-fuzz $(FUZZ_TARGETS)

# Apart from the dev environment, since atheris has wheels for few platforms.
$(ATHERIS)/ready: | $(VENVS)/dev/ready
	$(DEV)/python -m $(PIP_INSTALL) --upgrade --target $(ATHERIS) 'atheris>=2.3'
	touch $@

build-fuzz: build $(ATHERIS)/ready
	CC='$(FUZZ_CC)' LDSHARED='$(FUZZ_CC) -shared' RECORDIO_CFLAGS='$(FUZZ_CFLAGS)' \
		tests/builds/build.sh $(DEV)/python build/fuzz

$(FUZZ_TARGETS): fuzz-%: build-fuzz
	fuzz/run.sh '$(abspath $(DEV))/python' '$(abspath $(ATHERIS))' '$(CURDIR)/build/fuzz' $* \
		-max_total_time=$(FUZZ_SECONDS) $(FUZZ_ARGS)

fuzz: $(FUZZ_TARGETS)
