# Every target sets up what it needs, in .venv. ARGS goes to the command: make up ARGS="--port 8081".
# PYTHON names the interpreter for a new .venv. By default it is the first on PATH that will do.
BIN := .venv/bin
INSTALLED := .venv/installed
AIRFLOW_3_3 := .tools/airflow-3.3
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)
# Airflow starts many processes, and each would compile its sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo up install test test-slow test-cluster test-airflow-3.3 lint bench docs requirements

demo: install
	$(BIN)/tailrace demo $(ARGS)

up: install
	exec $(BIN)/tailrace up $(ARGS)

install: $(INSTALLED)

test: $(INSTALLED)-dev
	$(PYTEST) -m "not slow and not cluster" $(ARGS)

test-slow: $(INSTALLED)-dev
	$(PYTEST) -m "slow and not cluster" $(ARGS)

test-cluster: $(INSTALLED)-dev
	$(PYTEST) -m cluster $(ARGS)

# Everything else runs on the newest Airflow.
test-airflow-3.3: $(AIRFLOW_3_3)/installed
	$(AIRFLOW_3_3)/bin/pytest tests/airflow/test_compat.py tests/airflow/test_dags.py \
		tests/e2e/test_backfill.py::test_backfill_runs_just_the_days_that_need_it $(ARGS)

lint: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

PARTS ?= traces pods pods_logs pods_simulation words words_features genomics genomics_identity progress \
	feeds runs query overview backfill scaling
bench: $(INSTALLED)-dev
	set -e; for part in $(PARTS); do $(BIN)/python -m benchmarks.$$part $(ARGS); done

docs: install
	$(BIN)/python -m scripts.option_tables

COMPILE := $(BIN)/uv pip compile pyproject.toml --universal --python-version 3.11 --no-header --no-annotate -q
requirements: $(BIN)/uv
	$(COMPILE) --all-extras -o requirements-dev.txt
	$(COMPILE) -c requirements-dev.txt -o requirements.txt
	$(COMPILE) -c requirements-dev.txt $(addprefix --extra ,s3 tokens postgres celery lineage accounts replay) -o requirements-cluster.txt
	$(COMPILE) --extra dev --upgrade-package 'apache-airflow<3.4' -o requirements-airflow-3.3.txt

$(BIN)/uv:
	python=$$(sh scripts/find-python "$(PYTHON)") && "$$python" -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/uv
$(INSTALLED)-dev: requirements-dev.txt pyproject.toml | $(BIN)/uv
$(INSTALLED) $(INSTALLED)-dev:
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r $< -e .
	$(BIN)/python -m compileall -q src
	$(BIN)/tailrace compile || echo "Those kernels will be compiled when they are first used."
	touch $@ $(INSTALLED)

$(AIRFLOW_3_3)/installed: requirements-airflow-3.3.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python -r $< -e .
	touch $@
