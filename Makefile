PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE # the tests start Python hundreds of times
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
LOWEST := $(BIN)/uv pip install --quiet --python .venv/lowest/bin/python
LOWEST_TESTS := tests/batch/test_contract.py tests/batch/test_fit_options.py tests/cli/test_replay.py \
	tests/codec/test_events.py tests/evaluation/test_functions.py tests/kafka/test_clients.py \
	tests/prometheus/test_exposition.py tests/values

.PHONY: demo test test-lowest lint dev broker bench

demo: .venv/.product ## Watch a simulated model break and recover
	$(BIN)/stream-cp demo $(ARGS)

test: lint ## Lint, type-check and test, against a real broker, Prometheus and browser
	scripts/install-test-tools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(ARGS)

test-lowest: | $(BIN)/uv ## Some of the tests, on the oldest versions that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(LOWEST) --resolution lowest-direct -e '.[kafka-python,avro,batch]'
	$(LOWEST) hypothesis pandas playwright psutil pytest pytest-timeout pytest-xdist pyyaml trustme
	.venv/lowest/bin/pytest $(LOWEST_TESTS) $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: .venv/.dev

broker: dev ## A Kafka broker on 127.0.0.1:9092, until Ctrl-C
	scripts/install-test-tools java mvn
	$(BIN)/python -m tests.services.broker

bench: .venv/.bench ## Speed and quality beside the peers; DATA=folder adds the real streams
	$(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA)) $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.product: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e '.[kafka-python,avro,msk,batch,river,spark]' --group dev
	touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) --group bench
	-$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/nannyml && \
		$(BIN)/uv pip install --quiet --python .venv/nannyml/bin/python nannyml statsmodels
	-$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/nixtla && \
		$(BIN)/uv pip install --quiet --python .venv/nixtla/bin/python statsforecast mlforecast
	touch $@
