PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PIP := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test manual lint bench chaos soak

demo: $(BIN)/headway
	$(BIN)/headway demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 -rsfE $(ARGS)

manual: $(INSTALLED)
	$(BIN)/pytest -n 2 -rsfE tests/manual/follow_pages.py $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m bench $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m tests.cluster.chaos $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.cluster.soak $(ARGS)

# The demo does not wait for the tools that only tests need.
$(BIN)/headway: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) -e .
	touch $@

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) -e '.[test,lint]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Headway needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
