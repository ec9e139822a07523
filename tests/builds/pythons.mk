# The unit tests on other Pythons, which micromamba takes from conda-forge. For example:
#   make test-python-3.12
#   make test-python-3.14t PYTEST_ARGS='-m threaded'
#   make test-python-3.10-lowest     # with the lowest versions that pyproject.toml allows

# The tests spend their time in Python, so optimising would cost the compiler more than it saves.
PYTHONS_CFLAGS ?= -O0 -g0
CONDA_CREATE = micromamba create --quiet --yes --override-channels --channel conda-forge \
	--prefix '$(abspath $(@D))'

.PRECIOUS: $(VENVS)/python-%/ready $(VENVS)/tests-%/ready

$(VENVS)/python-%/ready:
	$(CONDA_CREATE) $(if $(filter %t,$*),python-freethreading=$(*:t=),python=$*)
	touch $@

# The build has an environment apart, since it needs a later numpy than the package does.
.SECONDEXPANSION:
$(VENVS)/tests-%/ready: RESOLUTION = --resolution $(if $(filter %-lowest,$*),lowest-direct,highest)
$(VENVS)/tests-%/ready: pyproject.toml | $(VENVS)/python-$$(subst -lowest,,$$*)/ready $(VENVS)/uv/ready
	$(VENVS)/python-$(*:-lowest=)/bin/python -m venv --clear --without-pip $(@D) $(@D)/builder
	$(UV_INSTALL) --python $(@D)/builder/bin/python $(RESOLUTION) $(BUILD_REQUIRES)
	$(UV_INSTALL) --python $(@D)/bin/python $(RESOLUTION) -r pyproject.toml --extra test
	touch $@

test-python-%: $(VENVS)/tests-%/ready
	RECORDIO_CFLAGS='$(PYTHONS_CFLAGS)' RECORDIO_GENERATED=build/python-$*/cython \
		tests/builds/build.sh $(VENVS)/tests-$*/builder/bin/python build/python-$*
	cd build/python-$*/project && PYTHONPATH="$$PWD" RECORDIO_EXAMPLES=$${RECORDIO_EXAMPLES:-20} \
		'$(abspath $(VENVS))/tests-$*/bin/python' $(UNIT_TESTS) $(PYTEST_ARGS)
