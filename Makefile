# Every target sets up what it needs in $(VENV), given Python 3.11+ and a C++17 compiler.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=

MAKEFLAGS += --no-print-directory

BIN := $(abspath $(VENV))/bin
BUILD := $(VENV)/build
CMAKE := PATH="$(BIN):$$PATH" cmake

.PHONY: test lint demo bench native clean
.PRECIOUS: $(VENV)/.extra-%

test: lint native
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: $(VENV)/.extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(VENV)/.extra-demo native
	$(BIN)/python examples/cloth.py $(ARGS)

bench: $(VENV)/.extra-bench native
	$(BIN)/python -m benchmarks $(ARGS)

# Builds the extension incrementally and puts it beside the Python sources.
native: $(BUILD)/CMakeCache.txt
	@$(CMAKE) --build $(BUILD) --target in_tree --parallel 4

clean:
	rm -rf $(BUILD) build dist src/treadle/_native.*.so

$(BUILD)/CMakeCache.txt: | $(VENV)/.tools
	$(CMAKE) -S . -B $(BUILD) -DCMAKE_BUILD_TYPE=Release -DCMAKE_RULE_MESSAGES=OFF \
		-DCMAKE_TARGET_MESSAGES=OFF -DPython_EXECUTABLE=$(BIN)/python || { rm -f $@; false; }

# The editable install only points at src/; the `native` target supplies the extension.
$(VENV)/.extra-%: pyproject.toml | $(VENV)/.tools
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[$*]" \
		--config-settings=wheel.cmake=false --config-settings=editable.mode=inplace
	@touch $@

$(VENV)/.tools:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "scikit-build-core>=0.11" "nanobind>=3.1" cmake
	@touch $@
