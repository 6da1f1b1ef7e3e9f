PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JARS := build/kafka

.PHONY: demo demo-kafka test test-cpus test-kafka fuzz fuzz-json lint bench gandiva docs prebuilt clean

demo: prebuilt
	$(BIN)/python examples/bot_share.py

demo-kafka: prebuilt $(JARS)/.fetched
	$(BIN)/python -m tests.streaming.kafka.brokers $(JARS) $(BIN)/python examples/bot_share.py --brokers {}

test: $(VENV)/.dev prebuilt
	$(BIN)/pytest -q -n auto --dist worksteal

# On Debian, and as root unless qemu-user is installed.
test-cpus: $(VENV)/.dev
	$(BIN)/python -m tests.cpus $(ARGS)

test-kafka: $(VENV)/.dev prebuilt $(JARS)/.fetched
	TURBINE_KAFKA_JARS=$(abspath $(JARS)) $(BIN)/pytest -q tests/streaming/kafka

fuzz: $(VENV)/.dev prebuilt
	$(BIN)/python -m tests.fuzz $(ARGS)
	$(BIN)/python -m tests.fuzz.json_decoding
	TURBINE_LONG_RUN=1 $(BIN)/pytest -q tests/runtime/test_leaks.py tests/fuzz/test_parsers.py tests/functions/test_patterns.py \
		tests/formats/json/test_encoder.py tests/formats/avro/test_generated.py \
		tests/functions/matchers tests/test_examples.py::test_many_rules_match_what_they_do_in_duckdb

# The JSON decoder under libFuzzer, guided by the coverage of its machine code.
fuzz-json: $(VENV)/.dev prebuilt
	$(BIN)/python -m pip install -q --group fuzz
	$(BIN)/python -m tests.fuzz.json_coverage -max_total_time=600 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench prebuilt $(JARS)/.fetched
	TURBINE_KAFKA_JARS=$(abspath $(JARS)) $(BIN)/python -m benchmarks $(ARGS)

# An optional peer for `make bench`. It needs micromamba, because only conda-forge builds it.
gandiva:
	micromamba create -y -p $(abspath build/gandiva) --override-channels -c conda-forge pyarrow libarrow-gandiva

docs: $(VENV)/.core
	$(BIN)/python docs/generate_catalog.py
	$(BIN)/python docs/generate_chart.py
	$(BIN)/python docs/generate_methods.py

# Installing compiles the fixed routines. This compiles again those whose source has changed since.
prebuilt: $(VENV)/.core
	$(BIN)/python -m turbine.prebuild

clean:
	rm -rf $(VENV) turbine/native/prebuilt build dist .*_cache

$(VENV)/.core: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=25.1'
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/python -m pip install -q --group dev
	touch $@

$(VENV)/.bench: $(VENV)/.core
	$(BIN)/python -m pip install -q -e '.[bench]'
	touch $@

# Apache Kafka, which needs Java 17 and Maven.
$(JARS)/.fetched: tests/streaming/kafka/pom.xml
	rm -rf $(JARS)
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory=$(abspath $(JARS))
	touch $@
