# `make docs` builds the manual into build/site. It fails on a broken link or anchor, and on a
# public name that the reference lacks. It reads the sources, so it needs no `make build`.

.PHONY: docs

$(VENVS)/docs/ready: tools/site/requirements.txt | $(VENVS)/uv/ready
	$(PYTHON) -m venv $(VENV_ARGS) $(@D)
	$(INSTALL_PEER) -r $<
	touch $@

docs: $(VENVS)/docs/ready
	PATH='$(abspath $(VENVS))/docs/bin':"$$PATH" PYTHONPATH=. NO_MKDOCS_2_WARNING=1 \
		$(VENVS)/docs/bin/python -m mkdocs build --strict
