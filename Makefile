PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The Pythons for test-lowest and test-newest, as versions or paths. uv fetches one that is missing.
OLDEST ?= 3.11
NEWEST ?= 3.14
# Files, folders or options for pytest. Left empty, the whole suite runs.
TESTS ?=

.PHONY: install demo lint test test-agents check-wheel test-lowest test-newest clean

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

AGENTS := tests/real_agents

# OpenCode's install script starts it, so the agents get a scratch home even here.
$(AGENTS)/node_modules/.installed: $(AGENTS)/package.json
	home=$$(mktemp -d) && trap 'rm -r "$$home"' EXIT && \
	env -u XDG_CACHE_HOME -u XDG_CONFIG_HOME -u XDG_DATA_HOME -u XDG_STATE_HOME HOME="$$home" \
		npm install --prefix $(AGENTS) --no-audit --no-fund \
		--userconfig "$$(npm config get userconfig)" --cache "$$(npm config get cache)"
	touch $@

# Linux only. The model is fetched first, since the tests have no network but loopback.
test-agents: $(VENV)/.dev-installed $(AGENTS)/node_modules/.installed
	$(BIN)/python -c 'from backstory.embedding.model_files import find_model; \
		from backstory.settings import DEFAULT_MODEL; find_model(DEFAULT_MODEL, timeout=600)'
	BACKSTORY_TEST_AGENTS=1 unshare --net $$([ $$(id -u) = 0 ] || echo --map-root-user) \
		$(BIN)/pytest --numprocesses 2 --dist loadgroup $(AGENTS) $(TESTS)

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
	rm -rf $(VENV) tests/*/node_modules build dist .mypy_cache .pytest_cache .ruff_cache
