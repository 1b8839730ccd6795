PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# pyspark is several hundred megabytes and needs Java, so it is installed only where it can run.
HAS_JAVA := $(shell java -version >/dev/null 2>&1 && echo yes)
TEST_TOOLS := .venv/.dev $(if $(HAS_JAVA),.venv/.spark)

.PHONY: demo test test-unit test-deep test-faults test-live lint lint-workflows check-install clean

demo: .venv/.installed
	$(BIN)/reconciler demo

test: $(TEST_TOOLS)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

MINUTES ?= 20
test-unit: .venv/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 tests/unit

test-deep: .venv/.dev
	.ci/test-deep $(BIN) $(MINUTES)

test-faults: .venv/.dev
	$(BIN)/pytest -q -n auto --all-faults tests/e2e/applying/test_fault_sweep.py

test-live: .venv/.dev
	$(BIN)/pytest -v --live tests/e2e/test_live_scenarios.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict reconciler
	$(BIN)/lint-imports

lint-workflows: .venv/.dev
	.ci/lint-workflows $(BIN)

check-install: .venv/.dev
	.ci/check-install $(BIN)/python

clean:
	rm -rf .venv dist contracts/.reconciler

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; set PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@ .venv/.installed

.venv/.spark: .venv/.dev
	$(PIP) --editable '.[spark]'
	touch $@

# ContractForge is only compared with, so it is no dependency of the product or the tests.
.PHONY: bench
bench: .venv/.installed
	$(PIP) contractforge-core==0.2.0 contractforge-databricks==0.2.0
	$(BIN)/python benchmarks/scale.py $(ARGS)
