PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The Pythons for test-lowest and test-newest, as versions or paths. uv fetches one that is missing.
OLDEST ?= 3.11
NEWEST ?= 3.14
# Files, folders or options for pytest. Left empty, the whole suite runs.
TESTS ?=
# Where test-windows, test-git and check-platforms keep their programs. Not in the clone, since
# Wine's folder has a link to the whole disk.
TOOLS ?= $(HOME)/.cache/backstory-tests

ifeq ($(OS),Windows_NT)
PYTHON := $(PYTHON:python3=python)
BIN := $(VENV)/Scripts
endif

.PHONY: install demo lint test test-agents test-windows test-git test-git-all platform-tools \
	check-wheel check-platforms test-lowest test-newest clean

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

CONDA := micromamba create --yes --quiet --override-channels --channel conda-forge
WINDOWS_PYTHON := 3.11.16
WINE := $(TOOLS)/wine-python-$(WINDOWS_PYTHON)
OLDEST_GIT := $(TOOLS)/git@2.30.2
NEWEST_GIT := $(TOOLS)/git@2.56.0
ACTIONLINT := $(TOOLS)/actionlint@1.7.12
ON_WINDOWS := $(WINE)/drive_c/Python

platform-tools: $(WINE)/.installed $(OLDEST_GIT)/bin $(NEWEST_GIT)/bin $(ACTIONLINT)/bin

# The folder is named for the package and its version.
$(TOOLS)/%/bin:
	$(CONDA) --prefix $(@D) $(subst @,=,$*)

# Needs Linux on x86-64, with Wine and binutils. `lib` has only what is meant for Linux, and Windows
# would confuse it with `Lib`.
$(WINE)/.installed: pyproject.toml | $(VENV)/.dev-installed
	rm -rf $(WINE)
	$(CONDA) --prefix $(ON_WINDOWS) --platform win-64 python=$(WINDOWS_PYTHON)
	rm -r $(ON_WINDOWS)/lib
	$(BIN)/uv pip install --quiet --python $(BIN)/python --python-platform windows \
		--python-version $(WINDOWS_PYTHON) --target $(ON_WINDOWS)/Lib/site-packages \
		--requirements pyproject.toml pip==26.2.1
	ld -m i386pep --shared --entry 0 -o $(ON_WINDOWS)/bcryptprimitives.dll \
		tests/windows/bcryptprimitives.def
	PYTHONPATH=tests $(BIN)/python -m support.wine $(WINE)
	touch $@

test-windows: $(WINE)/.installed
	BACKSTORY_TEST_WINE=$(WINE) $(BIN)/pytest tests/windows $(TESTS)

GIT_TESTS := tests/journal/test_git_setups.py tests/history/test_ingest_git.py \
	$(patsubst %,tests/checkout/test_%.py,git_filters shared_rules why)
ALL_GIT_TESTS := tests/checkout tests/documents tests/history/test_ingest_git.py \
	$(patsubst %,tests/journal/test_%.py,git_setups paths projects) \
	tests/privacy/test_projects_stay_apart.py tests/sync/test_branches.py
HOSTILE = PYTHONPATH=tests $(BIN)/pytest -q -p support.hostile_git --numprocesses auto $(GIT_TESTS)

# Under unusual settings: with the newest git, which has reftable and SHA-256, and with the oldest,
# which has no `safe.directory` to refuse a repository by.
test-git: $(VENV)/.dev-installed $(OLDEST_GIT)/bin $(NEWEST_GIT)/bin
	PATH="$(NEWEST_GIT)/bin:$$PATH" $(HOSTILE) -k 'not postgres'
	PATH="$(OLDEST_GIT)/bin:$$PATH" $(HOSTILE) -k 'not (postgres or git_refuses or git_will_not)'

test-git-all:
	$(MAKE) test-git GIT_TESTS='$(ALL_GIT_TESTS)'

check-platforms: $(VENV)/.dev-installed $(ACTIONLINT)/bin
	$(BIN)/python scripts/check_platforms.py
	$(ACTIONLINT)/bin/actionlint .github/workflows/*.yml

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
