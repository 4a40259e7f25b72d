# Each target sets up its own environment in .venv, given only Python 3.11 or later.
PYTHON ?= python3
OUT ?= crawl
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check

# Passed through the environment, so that no character in them means anything to make or a shell.
override URL := $(value URL)
export URL OUT

.PHONY: crawl cluster test test-quick test-stores fuzz compiled lint services bench bench-broad bench-backlog bench-soak \
	bench-cluster-soak bench-stormcrawler docs pins

crawl: .venv/.runtime
	@if [ -n "$$URL" ]; then $(BIN)/fluxcrawl crawl --out "$$OUT" $(ARGS) -- "$$URL"; \
	else $(BIN)/python scripts/sample_site.py crawl "$$OUT/sample" $(ARGS); fi

cluster: .venv/.runtime
	@$(BIN)/python scripts/cluster.py

test: .venv/.dev services compiled
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

# For the edit loop: the tests that start no service and run no long crawl.
QUICK := crawlkit flux spouts fuzz crawlstore/search fluxcrawl/export \
	bolts/test_regulator.py bolts/test_start_up.py bolts/test_updater_statuses.py \
	frontier_client/test_client.py frontier_server/test_store_file.py \
	service/crawl_requests/test_plan.py service/worker/test_wiring.py \
	topology/test_batching.py topology/test_groupings.py topology/test_acker.py
NOT_QUICK := */protocols/* */test_crawls.py */test_finite_sites.py */test_live.py */test_sandbox.py \
	*/test_whole_pages.py

test-quick: .venv/.dev
	$(BIN)/pytest -q -n 2 $(QUICK:%=tests/%) $(NOT_QUICK:%=--ignore-glob='%') $(ARGS)

# The stores that need a large JVM, one at a time.
test-stores: .venv/.dev compiled
	$(BIN)/python scripts/service fetch opensearch cassandra hbase
	$(BIN)/pytest -m heavy tests/crawlstore/external $(ARGS)

fuzz: .venv/.dev
	$(PIP) install atheris
	$(BIN)/python -m tests.fuzz $(ARGS)

# The tests start thousands of processes. Under PYTHONDONTWRITEBYTECODE each would compile it all.
compiled: .venv/.dev
	$(BIN)/python -m compileall -q bolts crawlkit crawlstore flux fluxcrawl frontier_* spouts topology

lint: .venv/.dev
	$(BIN)/ruff check . scripts/service
	$(BIN)/ruff format --check . scripts/service
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports
	$(BIN)/python scripts/check_import_cycles.py

services: .venv/.dev
	$(BIN)/python scripts/service fetch

bench: .venv/.bench
	$(BIN)/python -m benchmarks.reference $(ARGS)

bench-broad bench-backlog bench-soak bench-stormcrawler: bench-%: .venv/.bench
	$(BIN)/python -m benchmarks.$* $(ARGS)

bench-cluster-soak: .venv/.bench
	$(BIN)/python -m benchmarks.cluster_soak $(ARGS)

bench-soak bench-cluster-soak: services

docs: .venv/.runtime
	$(BIN)/python -m fluxcrawl.reference > docs/settings.md

pins: .venv/.dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements-dev.txt

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.runtime: .venv/pyvenv.cfg pyproject.toml requirements-dev.txt
	@echo "Installing fluxcrawl into .venv" >&2
	@$(PIP) install --constraint requirements-dev.txt --editable .
	@# An editable install would hold a stale copy of configs/.
	@rm -rf .venv/lib/python*/site-packages/flux
	@touch $@

.venv/.dev: .venv/.runtime
	$(PIP) install --requirement requirements-dev.txt
	@touch $@

.venv/.bench: .venv/.dev benchmarks/requirements.txt
	$(PIP) install --requirement benchmarks/requirements.txt
	@touch $@
