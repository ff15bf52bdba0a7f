PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Files run in their own order, or the long simulations, which have few tests, would come last.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

OLDEST ?= .venv/oldest
# Those that need no outside model library, whose lower bounds are already in constraints.txt.
OLDEST_TESTS ?= tests/test_cli.py tests/test_stored.py tests/test_damaged.py tests/tables \
	tests/topology tests/monitor tests/audit/test_result.py tests/studies/test_runner.py \
	tests/models/test_graphs.py tests/models/test_variants.py \
	tests/studies/test_evaluation.py tests/studies/test_studies.py::test_evaluate \
	--deselect tests/audit/test_result.py::test_other_scopes_and_complexes \
	--deselect tests/test_stored.py::test_a_monitor_carries_on_when_shipped_weights_and_defaults_have_changed

.PHONY: demo test test-all test-oldest repin graphs lint bench

demo: .venv/.base
	$(BIN)/tabscope audit examples/penguins.csv --target species --html report.html --json audit.json

test: .venv/.dev
	$(PYTEST) -m "not slow"

test-all: .venv/.dev
	$(PYTEST)

test-oldest: $(OLDEST)/.installed
	OMP_NUM_THREADS=1 $(OLDEST)/bin/pytest -m "not slow" $(OLDEST_TESTS)

repin: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python tests/pins.py $(ALSO)

graphs: .venv/.dev
	$(BIN)/python -m tabscope.lab.pretrain.export

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python benchmarks/run.py

# The light install, with neither torch nor matplotlib.
.venv/.base: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# Each `"name>=version"` of pyproject.toml becomes a pin, except torch, which keeps its usual one.
$(OLDEST)/.installed: pyproject.toml constraints.txt
	test -x $(OLDEST)/bin/pip || $(PYTHON) -m venv $(OLDEST)
	grep -oE '"[a-z0-9-]+>=[0-9.]+"' pyproject.toml | grep -vE '^"(torch|hatchling)>' \
		| tr -d '"' | sed 's/>=/==/' > $(OLDEST)/pins.txt
	$(OLDEST)/bin/pip install --quiet --constraint constraints.txt --requirement $(OLDEST)/pins.txt \
		--editable '.[lab]' pytest lophat polars
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable '.[dev]'
	touch $@
