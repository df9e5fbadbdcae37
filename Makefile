# Each target does its own set-up, in .venv. It needs Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests of the torch layer run on one known release. The package itself takes any from its lower bound.
TORCH ?= torch==2.13.0

.PHONY: demo test test-oldest lint manual benchmark clean

demo: $(VENV)/.core
	$(BIN)/unswayed demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

# The demo and the tests, with each dependency at its lower bound.
test-oldest:
	mkdir -p .venv-oldest
	$(PYTHON) .ci/oldest.py > .venv-oldest/constraints.txt
	PIP_CONSTRAINT=$(CURDIR)/.venv-oldest/constraints.txt $(MAKE) demo test VENV=.venv-oldest

lint: $(VENV)/.test
	$(BIN)/pip install -q -e ".[lint]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

manual: $(VENV)/.core
	$(BIN)/pip install -q -e ".[manual]"
	$(BIN)/mkdocs build --strict

benchmark: $(VENV)/.test
	$(BIN)/pip install -q -e ".[benchmarks]"
	$(BIN)/python benchmarks/run.py $(ARGS)

clean:
	rm -rf $(VENV) .venv-oldest dist site .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "unswayed needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q "$(TORCH)"
	$(BIN)/pip install -q -e ".[test,torch,transformers,onnx,dask,skops]"
	touch $@ $(VENV)/.core
