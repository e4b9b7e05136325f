PYTHON ?= python3
BIN := .venv/bin
PROTOS := $(wildcard proto/orbit_api/v1/*.proto)
BENCHMARKS := admission scale full_cluster stalls replay moves churn history plane mixed startup short_jobs packing hints labels sizing kubernetes
protoc = $(BIN)/python -m grpc_tools.protoc -Iproto --python_out=$(1) --pyi_out=$(1) --grpc_python_out=$(1) \
	--include_source_info --descriptor_set_out=$(1)/orbit_api/v1/descriptors.binpb $(PROTOS)

# Most tests wait on other processes, so there is one more worker than the two cores that the timings assume.
WORKERS ?= 3
PYTEST := PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -n $(WORKERS) --dist loadgroup
# Tests start thousands of processes, and each would compile Orbit again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-all test-current-slurm test-cgroups test-faults lint format stubs docs bench

demo: .venv/runtime
	$(BIN)/orbit demo

test: .venv/dev
	$(PYTEST) -m 'not slow and not guest'

test-slow: .venv/dev
	$(PYTEST) -m slow

test-all: test test-slow

test-current-slurm: .venv/dev
	PATH="$(CURDIR)/.tools/bin:$$PATH" .ci/with-current-slurm $(BIN)/pytest -n 2 -m slow tests/orbit_api/client/slurm

test-cgroups: .venv/dev
	$(BIN)/pytest -m guest -rP tests/guest

test-faults: .venv/dev
	$(PYTEST) -rP tests/faults --kills 201 --seeds 2000

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && mkdir -p "$$fresh/orbit_api/v1" && $(call protoc,"$$fresh") && \
		diff -r -x __pycache__ -x __init__.py "$$fresh/orbit_api/v1" orbit_api/v1
	$(BIN)/python -m orbit_cli.reference | diff - docs/reference/commands.md
	$(BIN)/mkdocs build

format: .venv/dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

stubs: .venv/dev
	$(call protoc,.)

docs: .venv/dev
	$(BIN)/python -m orbit_cli.reference > docs/reference/commands.md
	$(BIN)/mkdocs build

# One at a time, and all of them even when one has regressed. `make bench BENCHMARKS=plane` runs only that one.
bench: export OPENBLAS_NUM_THREADS = 1
bench: export PATH := $(CURDIR)/.tools/bin:$(PATH)
bench: .venv/dev
	@status=0; for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || status=1; done; \
		exit $$status

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/runtime
