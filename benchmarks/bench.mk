# `make bench` runs every section, and `make bench-reading` one. Run them on an idle machine.
# A section is a module of this folder, and runs in the environment of its peer.

BENCH_ARGS ?=

define bench_section
BENCH_SECTIONS += bench-$(1)
bench-$(1): build $(VENVS)/peer-$(2)/ready
	@$(VENVS)/peer-$(2)/bin/python -m benchmarks.$(1) $$(BENCH_ARGS)
endef

$(eval $(call bench_section,reading,with_tensorflow))
$(eval $(call bench_section,jobs,with_tensorflow))
$(eval $(call bench_section,photographs,with_tensorflow))
$(eval $(call bench_section,shuffling,with_tensorflow))
$(eval $(call bench_section,views,with_tensorflow))
$(eval $(call bench_section,training,with_tensorflow))
$(eval $(call bench_section,mxnet_recordio,with_mxnet))
$(eval $(call bench_section,writing,with_tensorflow))
$(eval $(call bench_section,mindrecord,with_mindspore))
$(eval $(call bench_section,arrayrecord,with_grain))
$(eval $(call bench_section,spark,with_spark))

$(VENVS)/other-readers/ready: benchmarks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m $(PIP_INSTALL) -r $<
	$(@D)/bin/python -m $(PIP_INSTALL) --no-deps tfx-bsl==1.21.0
	touch $@

BENCH_SECTIONS += bench-other_readers
bench-other_readers: build $(VENVS)/peer-with_tensorflow/ready $(VENVS)/other-readers/ready
	@$(VENVS)/peer-with_tensorflow/bin/python -m benchmarks.with_tensorflow
	@$(VENVS)/other-readers/bin/python -m benchmarks.other_readers

$(VENVS)/grain/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m $(PIP_INSTALL) grain==0.2.19 crc32c zlib-ng
	touch $@

BENCH_SECTIONS += bench-mixing
bench-mixing: build $(VENVS)/grain/ready
	@$(VENVS)/grain/bin/python -m benchmarks.mixing

BENCH_SECTIONS += bench-photographs-torch
bench-photographs-torch: build $(VENVS)/peer-with_torch/ready
	@$(VENVS)/peer-with_torch/bin/python -m benchmarks.photographs --part torch $(BENCH_ARGS)

# litdata needs torchvision only for images. It downloads through boto3 here: with obstore it refuses
# a server without TLS.
$(VENVS)/litdata/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m $(PIP_INSTALL) torch==2.13.0 numpy boto3 requests tifffile \
		lightning-utilities tqdm
	$(@D)/bin/python -m $(PIP_INSTALL) --no-deps litdata==0.2.78
	touch $@

BENCH_SECTIONS += bench-remote
bench-remote: build $(VENVS)/peer-with_object_store/ready $(VENVS)/litdata/ready
	@$(VENVS)/peer-with_object_store/bin/python -m benchmarks.remote \
		--litdata $(VENVS)/litdata/bin/python $(BENCH_ARGS)

# Not part of `make bench`, since it needs a clone that was built with PYTHON=python3.14t.
bench-free_threading: build
	@$(DEV)/python -m benchmarks.free_threading

# Not part of `make bench`: `make bench-two_builds BENCH_ARGS=../other-checkout`.
bench-two_builds: build
	@$(DEV)/python -m benchmarks.two_builds $(BENCH_ARGS)

.PHONY: bench bench-free_threading bench-two_builds $(BENCH_SECTIONS)
bench: $(BENCH_SECTIONS)
