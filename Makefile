PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS := constraints.txt
BIN := $(VENV)/bin
LOWEST := .tools/lowest
# Tests spend half of their time waiting for processes, so this many keep two cores busy.
WORKERS ?= 4
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS)
# Long scenarios of the gateway's own logic, which use no library that the other tests do not.
SCENARIOS := order migrate delivery/test_histories.py delivery/test_open_runs.py \
	verify/test_datahub.py verify/test_intact.py verify/test_marquez.py
INSTALL := $(BIN)/pip install --quiet --constraint $(CONSTRAINTS) --editable

.PHONY: run test test-lowest test-integration test-ecosystem spark-extension lint docs bench pins
.DELETE_ON_ERROR:

run: $(VENV)/.run
	$(BIN)/lineage-gateway serve --config config/gateway.yaml

test: $(VENV)/.test
	$(PYTEST) $(ARGS)

test-lowest: $(LOWEST)/constraints.txt
	$(MAKE) test VENV=$(LOWEST)/venv CONSTRAINTS=$< ARGS="$(SCENARIOS:%=--ignore=tests/%) $(ARGS)"

test-integration: $(VENV)/.test
	$(PYTEST) --dist loadfile tests/integration $(ARGS)

test-ecosystem: $(VENV)/.test
	tools/install-postgres
	PATH="$(abspath $(BIN)):$$PATH" tools/install-ecosystem
	$(MAKE) spark-extension ARGS=-Dmaven.compiler.failOnWarning
	$(PYTEST) --dist loadfile tests/ecosystem $(ARGS)

spark-extension:
	mvn --batch-mode --quiet --file spark/pom.xml $(ARGS) package
	@echo "Built spark/target/lineage-gateway-spark.jar"

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict gateway

docs: $(VENV)/.test
	WRITE_GENERATED=1 $(BIN)/pytest tests/docs/test_generated.py

bench: $(VENV)/.test
	tools/install-nginx
	tools/install-postgres
	$(BIN)/python -m benchmarks $(ARGS)

pins:
	rm -rf $(VENV)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[datazone,google,kafka,postgres,test,lint]'
	{ head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable; } > $(VENV)/pins
	mv $(VENV)/pins constraints.txt

$(LOWEST)/constraints.txt: pyproject.toml constraints.txt tools/lowest-versions
	mkdir -p $(@D)
	$(PYTHON) tools/lowest-versions > $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.test: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	$(INSTALL) '.[datazone,google,kafka,postgres,test,lint]'
	touch $@
