PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The Pythons for test-lowest and test-newest, as versions or paths. uv fetches one that is missing.
OLDEST ?= 3.11
NEWEST ?= 3.14
# Files, folders or options for pytest. Left empty, the whole suite runs.
TESTS ?=

.PHONY: install demo lint test check-wheel test-lowest test-newest clean

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev-installed: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python scripts/demo.py

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32

test: lint
	$(BIN)/pytest --numprocesses auto $(TESTS)

check-wheel: $(VENV)/.dev-installed
	$(BIN)/python scripts/check_wheel.py

# $(call test-in,FOLDER,PYTHON,RESOLUTION)
define test-in
	$(BIN)/uv venv --quiet --clear --python $(2) $(1)
	$(BIN)/uv pip install --quiet --python $(1) --resolution $(3) \
		--requirements pyproject.toml --all-extras --editable .
	$(1)/bin/pytest --numprocesses auto $(TESTS)
endef

test-lowest: $(VENV)/.dev-installed
	$(call test-in,build/lowest,$(OLDEST),lowest-direct)

test-newest: $(VENV)/.dev-installed
	$(call test-in,build/newest,$(NEWEST),highest)

clean:
	rm -rf $(VENV) build dist .mypy_cache .pytest_cache .ruff_cache
