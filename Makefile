PYTHON ?= python3
VENV ?= .venv
BENCH ?= serving features fitting tuning large_csv streaming cluster federation updates outcomes large_requests resilience coverage
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test test-slow lint bench constraints

# Pass options as in: make run ARGS="--port 9000"
run: $(VENV)/installed
	$(BIN)/linserve serve $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/pytest -m "not slow" $(ARGS)

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -m slow $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One at a time, as in: make bench BENCH=serving, or BENCH=accuracy TABLES=folder
bench: $(VENV)/installed-dev
	for name in $(BENCH); do $(BIN)/python -m benchmarks.$$name || exit; done

# Pins the newest versions. Run it with the oldest supported Python.
constraints:
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into $(VENV), which takes a minute the first time."
	$(INSTALL) '.[onnx]'
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/installed
