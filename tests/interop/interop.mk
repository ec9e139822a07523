# Tests against the real frameworks. Each folder here has an environment of its own, made from
# its requirements.txt. They all use the extensions that `build` leaves in the source tree.

PEERS := $(patsubst tests/interop/%/requirements.txt,%,$(wildcard tests/interop/*/requirements.txt))
RECORDIO_CORPUS ?= $(abspath ../shared/corpus)

.PHONY: peers test-interop
.PRECIOUS: $(VENVS)/peer-%/ready

# PyTorch is left to pip, which takes the CPU build where its settings offer one: uv ignores them,
# and would fetch 3 GB of CUDA.
VENV_ARGS = --without-pip
INSTALL_PEER = $(UV_INSTALL) --python $(@D)/bin/python
$(VENVS)/peer-with_torch/ready: INSTALL_PEER = $(@D)/bin/python -m $(PIP_INSTALL)
$(VENVS)/peer-with_torch/ready: VENV_ARGS =

$(VENVS)/peer-%/ready: tests/interop/%/requirements.txt tests/interop/requirements.txt | $(VENVS)/uv/ready
	$(PYTHON) -m venv $(VENV_ARGS) $(@D)
	$(INSTALL_PEER) $(addprefix -r ,$^)
	$(@D)/bin/python -c 'import site; print(site.getsitepackages()[0])' > $(@D)/site
	echo '$(CURDIR)' > "$$(cat $(@D)/site)/recordio.pth"
	touch $@

peers: $(PEERS:%=$(VENVS)/peer-%/ready)

test-interop-%: build $(VENVS)/peer-%/ready
	RECORDIO_CORPUS='$(RECORDIO_CORPUS)' $(VENVS)/peer-$*/bin/python -m pytest -q \
		tests/interop/$* $(PYTEST_ARGS)

# TensorFlow reads what Spark wrote.
test-interop-with_spark: $(VENVS)/peer-with_tensorflow/ready
test-interop-with_spark: export RECORDIO_TENSORFLOW_PYTHON = \
	$(abspath $(VENVS))/peer-with_tensorflow/bin/python

test-interop: $(addprefix test-interop-,$(PEERS))
