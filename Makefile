PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# An editable install leaves these uncompiled, which costs each command a second where Python may not write bytecode.
SOURCE := backends compiler dsl engines formats learning src/xcd
INSTALL_OLDEST := $(BIN)/uv pip install -q --python $(VENV)/oldest --resolution lowest-direct -e '.[test]'

.PHONY: demo test explore oldest lint

demo: $(VENV)/.installed
	$(BIN)/xcd learn examples/ranking/ranking.xcd examples/ranking/ballots.jsonl -o $(VENV)/demo-weights.json
	$(BIN)/xcd sample examples/ranking/ranking.xcd --params $(VENV)/demo-weights.json -n 5 --seed 1 \
		--engine xor --backend cbc --format table

test: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4

# The property tests on fresh models, twenty times as many. Failures are kept in .hypothesis/ and tried first next time.
explore: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --hypothesis-profile explore tests/properties

# The tests on the least versions that pyproject.toml admits, and a check that a plain install resolves on glibc 2.28.
# pyganak's wheel holds a newer pycryptosat module, so that package is installed again after it.
oldest: $(BIN)/python
	$(BIN)/pip install -q uv
	$(BIN)/uv pip compile -q pyproject.toml --python-platform x86_64-manylinux_2_28 --only-binary :all: > /dev/null
	$(BIN)/uv venv -q --clear --seed --python $(BIN)/python $(VENV)/oldest
	$(INSTALL_OLDEST)
	$(INSTALL_OLDEST) --reinstall-package pycryptosat
	NUMBA_CACHE_DIR=$(abspath $(VENV))/oldest/numba $(VENV)/oldest/bin/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit("xcd needs Python 3.11 or later: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q $(SOURCE)
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	$(BIN)/python -m compileall -q $(SOURCE)
	touch $@
