# Every target sets up what it needs in $(VENV), given Python 3.11+ and a C++17 compiler.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=
MARKS ?= not long

MAKEFLAGS += --no-print-directory

BIN := $(abspath $(VENV))/bin
BUILD := $(VENV)/build
CMAKE := PATH="$(BIN):$$PATH" cmake
EDITABLE := --config-settings=wheel.cmake=false --config-settings=editable.mode=inplace

.PHONY: test test-fields test-devices test-geometry test-notebooks test-programs test-docs \
	test-standin test-gpu test-versions test-torch test-gt4py test-mujoco test-libraries \
	test-cuda-plugin test-package test-long test-sweep test-memory test-sanitizers test-aarch64 \
	fuzz fuzz-host fuzz-torch fuzz-schedules bench bench-libraries bench-examples bench-gpu gpu-report \
	gpu-wheels lint site demo native native-offline standin clean
.PRECIOUS: $(VENV)/.extra-% $(VENV)-jax-%/.jax

# Whole programs, which take long to compile: examples, benchmarks, and a sample from each fuzzer.
PROGRAMS := tests/test_examples.py tests/test_benchmark_programs.py tests/fuzz/test_fuzzer.py \
	tests/test_benchmarks.py tests/test_field_examples.py tests/test_wave_example.py \
	tests/host_fuzz tests/schedule_fuzz tests/debugging/test_examples_have_no_races.py
GEOMETRY := tests/geometry \
	$(patsubst %,tests/gpu/test_%.py,meshes surfaces_and_boxes textures volumes)
DEVICES := tests/devices tests/jax_ops/test_devices.py
NOT_MAIN := $(PROGRAMS) $(GEOMETRY) $(DEVICES) tests/fields tests/gpu tests/notebooks

test: lint native standin
	$(BIN)/python -m pytest -n auto $(addprefix --ignore=,$(NOT_MAIN)) $(ARGS)

test-fields: $(VENV)/.extra-dev native standin
	$(BIN)/python -m pytest -n auto tests/fields $(ARGS)

test-geometry: $(VENV)/.extra-dev native standin
	$(BIN)/python -m pytest -n auto $(GEOMETRY) $(ARGS)

test-devices: $(VENV)/.extra-dev native standin
	$(BIN)/python -m pytest -n auto $(DEVICES) $(ARGS)

test-notebooks: $(VENV)/.extra-dev native
	$(BIN)/python -m pytest -n auto tests/notebooks $(ARGS)

test-programs: $(VENV)/.extra-dev native standin
	$(BIN)/python -m pytest -n auto $(PROGRAMS) $(ARGS)

# `ARGS=--update` renews the builtin reference, and the outputs that pages show.
test-docs: $(VENV)/.extra-dev native standin
	$(BIN)/python -m pytest -n auto tests/docs $(ARGS)

# Sphinx reads a copy of the manual, to which the navigation and the API reference are added.
site: $(VENV)/.extra-site native
	rm -rf build/site build/site-source
	$(BIN)/python tools/site/write_api.py build/site-source/api
	cp -R CHANGELOG.md LICENSE docs examples build/site-source
	cat README.md tools/site/navigation.md >build/site-source/README.md
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir tools/site \
		--doctree-dir build/site-source/.doctrees build/site-source build/site
	cp build/site/README.html build/site/index.html

test-sweep: $(VENV)/.extra-dev native
	TREADLE_FULL_SWEEP=1 $(BIN)/python -m pytest -n auto \
		tests/library/test_sweep.py tests/library/test_repeated_values.py $(ARGS)

lint: $(VENV)/.extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(VENV)/.extra-dev native standin
	PYTHONPATH=tests $(BIN)/python -m fuzz $(ARGS)

fuzz-schedules: $(VENV)/.extra-dev native
	PYTHONPATH=tests $(BIN)/python -m schedule_fuzz $(ARGS)

fuzz-host: $(VENV)/.extra-dev native standin
	PYTHONPATH=tests $(BIN)/python -m host_fuzz $(ARGS)

fuzz-torch: $(VENV)-pytorch-tests/.peer native standin
	PYTHONPATH=tests $(<D)/bin/python -m host_fuzz --only torch,torch-vmap,torch-derivatives $(ARGS)

demo: $(VENV)/.extra-demo native
	$(BIN)/python examples/cloth.py $(ARGS)

bench: $(VENV)/.extra-bench native
	$(BIN)/python -m benchmarks $(ARGS)

# Builds the extension incrementally and puts it beside the Python sources.
native: $(BUILD)/CMakeCache.txt
	@$(CMAKE) --build $(BUILD) --target in_tree --parallel 4

standin:
	@$(MAKE) --silent --jobs=4 -C tests/standin

# The tests of the CPU that can send their launches through the CUDA path instead.
ON_GPU := $(addprefix tests/,frontend llvm library determinism autodiff \
	fields/test_kernels.py runtime/test_tape.py)

test-standin: $(VENV)/.extra-dev native standin
	$(BIN)/python -m pytest -n auto tests/gpu $(addprefix --ignore=,$(GEOMETRY)) $(ARGS)
	TREADLE_TEST_DEVICE=cuda $(BIN)/python -m pytest -n auto $(ON_GPU) $(ARGS)

test-memory: $(VENV)/.extra-dev native
	TREADLE_TEST_KERNELS=1024 $(BIN)/python -m pytest tests/faults/test_memory_growth.py $(ARGS)

# The native runtime's tests, on extensions that are built apart, each with a sanitizer.
test-sanitizers: test-sanitizer-address test-sanitizer-thread

SANITIZE_address := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_thread := -fsanitize=thread
RUNTIME_address := libasan.so
RUNTIME_thread := libtsan.so
# ThreadSanitizer holds a signal back until compiled code returns, so it cannot be interrupted.
# GCC 12's AddressSanitizer can hand a child of `fork` its allocator still locked.
SANITIZED_thread := tests/native tests/determinism/test_tails.py
SANITIZED_address := $(SANITIZED_thread) tests/faults/test_interrupts.py \
	-k "not child_of_any_thread"

test-sanitizer-%: $(VENV)/.extra-dev
	$(CMAKE) -S . -B build/$* --log-level=WARNING -DCMAKE_BUILD_TYPE=None -DCMAKE_RULE_MESSAGES=OFF \
		-DCMAKE_CXX_FLAGS="-O1 -g1 $(SANITIZE_$*)" -DPython_EXECUTABLE=$(BIN)/python
	$(CMAKE) --build build/$* --target _native --parallel 2
	PYTHONPATH="$(CURDIR)/tools/sanitized" TREADLE_SANITIZED="$(CURDIR)/build/$*" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		TSAN_OPTIONS=halt_on_error=1:die_after_fork=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$($(CXX) -print-file-name=$(RUNTIME_$*)) $$($(CXX) -print-file-name=libstdc++.so)" \
		OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --capture=sys $(SANITIZED_$*) $(ARGS)

# AArch64 under qemu. LLVM is slow there, so this takes the tests that compile little.
ARM := $(abspath $(VENV))-aarch64
ARM_PYTHON := PYTHONPATH="$(CURDIR)/src" $(ARM)/bin/python
ARM_TESTS ?= $(addprefix tests/,llvm/test_checks.py llvm/test_memory.py \
	determinism/test_known_pitfalls.py frontend/test_arithmetic.py \
	$(patsubst %,native/test_%.py,scheduling slots sums sums_order_free sums_ordered) \
	native/test_pool.py::test_kernels_get_the_default_float_mode_and_the_caller_keeps_its_own)

test-aarch64: $(ARM)/.packages $(VENV)/.extra-dev native
	$(CMAKE) -S . -B $(ARM)/build --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DCMAKE_RULE_MESSAGES=OFF -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
		-DCMAKE_CXX_FLAGS="-idirafter $(ARM)/root/usr/include" -DPython_EXECUTABLE=$(ARM)/bin/python
	$(CMAKE) --build $(ARM)/build --target in_tree --parallel 2
	TREADLE_CACHE_DIR=$(ARM)/cache $(BIN)/python tools/print_bits.py >$(ARM)/host.bits
	TREADLE_CACHE_DIR=$(ARM)/cache $(ARM_PYTHON) tools/print_bits.py >$(ARM)/aarch64.bits
	diff $(ARM)/host.bits $(ARM)/aarch64.bits
	$(ARM_PYTHON) -m pytest $(ARM_TESTS) $(ARGS)

$(ARM)/.packages: tools/make_aarch64_python.sh | $(VENV)/.tools
	rm -rf $(ARM)
	$< $(ARM) $(BIN)/python numpy llvmlite ml_dtypes nanobind pytest hypothesis mpmath scipy
	@touch $@

# A machine with a GPU may be offline, so these fetch nothing. They take what is missing from the
# folder that `make gpu-wheels` fills, into one of their own.
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
WHEELS ?= build/wheels
WHEELS_FOR ?= 3.12
SITE := $(CURDIR)/build/offline-site
WITH_SITE := PATH="$(SITE)/bin:$(BIN):$$PATH" \
	PYTHONPATH="$(CURDIR)/src:$(SITE)$${PYTHONPATH:+:$$PYTHONPATH}"
OFFLINE := $(WITH_SITE) XLA_PYTHON_CLIENT_PREALLOCATE=false $(GPU_PYTHON)
WORKERS := -n auto --maxprocesses 12

gpu-report: native-offline
	@$(OFFLINE) tools/gpu_report.py $(ARGS)

test-gpu: native-offline
	@$(OFFLINE) tools/require.py --gpu
	export TREADLE_TEST_DRIVER=real; $(OFFLINE) -m pytest $(WORKERS) tests/gpu $(ARGS); own=$$?; \
		TREADLE_TEST_DEVICE=cuda $(OFFLINE) -m pytest $(WORKERS) $(ON_GPU) $(ARGS) && exit $$own

bench-gpu: native-offline
	@$(OFFLINE) tools/require.py --gpu
	$(OFFLINE) -m benchmarks.gpu $(ARGS)

native-offline:
	@$(OFFLINE) tools/require.py --wheels $(WHEELS) --into $(SITE)
	@$(WITH_SITE) cmake -S . -B build/offline -DCMAKE_BUILD_TYPE=Release --log-level=WARNING \
		-DCMAKE_RULE_MESSAGES=OFF \
		-DPython_EXECUTABLE="$$($(GPU_PYTHON) -c 'import sys; print(sys.executable)')"
	@$(WITH_SITE) cmake --build build/offline --target in_tree --parallel $$(getconf _NPROCESSORS_ONLN)

# JAX is left out: its version must be that of the machine's plugin.
gpu-wheels:
	$(PYTHON) tools/require.py --list | grep -v '^jax' \
		| $(PYTHON) -m pip download --quiet --dest $(WHEELS) --requirement /dev/stdin \
		--only-binary=:all: --python-version $(WHEELS_FOR) \
		$(patsubst %,--platform manylinux%_x86_64,_2_28 _2_27 _2_17 2014)

clean:
	rm -rf $(BUILD) $(ARM) $(VENV)-jax-* \
		$(addprefix $(VENV)-,gt4py mujoco libraries cuda-plugin pytorch-tests package-tests) \
		build dist src/treadle/_native.*.so

$(BUILD)/CMakeCache.txt: | $(VENV)/.tools
	$(CMAKE) -S . -B $(BUILD) -DCMAKE_BUILD_TYPE=Release -DCMAKE_RULE_MESSAGES=OFF \
		-DCMAKE_TARGET_MESSAGES=OFF -DPython_EXECUTABLE=$(BIN)/python || { rm -f $@; false; }

# The editable install only points at src/; the `native` target supplies the extension.
$(VENV)/.extra-%: pyproject.toml | $(VENV)/.tools
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[$*]" $(EDITABLE)
	@touch $@

$(VENV)/.tools:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "scikit-build-core>=0.11" "nanobind>=3.1" cmake
	@touch $@

# These bring many packages of their own, so each has its own environment.
test-gt4py: $(VENV)-gt4py/.peer native
	$(<D)/bin/python -c 'import gt4py.next; print("gt4py", gt4py.__version__)'
	$(<D)/bin/python -m pytest -q tests/fields/test_against_gt4py.py $(ARGS)

test-torch: $(VENV)-pytorch-tests/.peer native standin
	$(<D)/bin/python -m pytest -q tests/torch_ops $(ARGS)

# tests/conftest.py would import the checkout, whose extension these tests do not need.
test-package: $(VENV)-package-tests/.peer
	actionlint
	PATH="$(abspath $(<D))/bin:$$PATH" python -m pytest -q --noconftest tests/package $(ARGS)

test-cuda-plugin: $(VENV)-cuda-plugin/.peer native
	$(<D)/bin/python -m pytest -q tests/cuda_plugin $(ARGS)

test-mujoco: $(VENV)-mujoco/.peer native standin
	$(<D)/bin/python -m pytest -q -m "$(MARKS)" tests/physics_engine $(ARGS)

test-libraries: $(VENV)-libraries/.peer native
	$(<D)/bin/python -m pytest -q -m "$(MARKS)" tests/libraries $(ARGS)

test-long: test-sweep
	$(MAKE) test-mujoco test-libraries MARKS=long

bench-libraries: $(VENV)-libraries/.peer native
	$(<D)/bin/python -m benchmarks.libraries $(ARGS)

bench-examples: $(VENV)-libraries/.peer native
	$(<D)/bin/python -m benchmarks.warp_examples $(ARGS)

$(VENV)-%/.peer: pyproject.toml | $(VENV)/.tools
	test -x $(@D)/bin/python || $(BIN)/python -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable ".[$*]" $(EDITABLE)
	@touch $@

# Each version of JAX has its own environment. `make test-jax-0.8` tests just one.
test-versions: $(addprefix test-jax-,0.4.25 0.7.2 0.8 0.10 newest)

JAX_0.4.25 := jax==0.4.25 jaxlib==0.4.25 "numpy<2" "scipy<1.13"
JAX_0.7.2 := jax==0.7.2
JAX_0.8 := "jax==0.8.*"
JAX_0.10 := "jax==0.10.*"
JAX_newest := jax

# Python's newest minor version for which JAX and llvmlite have wheels. The default is $(VENV)'s.
PYTHON_0.4.25 := 12
PYTHON_newest := 14

JAX_TESTS := $(patsubst %,tests/jax_ops/test_%.py,abi callable callable_grids export handler \
		legacy processes transformations vmap) \
	tests/jax_ops/test_devices.py::test_four_devices_in_one_process tests/devices/test_sums.py \
	$(addprefix tests/jax_ops/test_derivatives.py::, \
		test_a_transformation_gives_what_it_does_for_jax_s_own_operations \
		test_one_exported_gradient_serves_every_batch_size)
test-jax-0.4.25 test-jax-0.7.2: JAX_TESTS := tests/jax_ops/test_legacy.py tests/docs/on_older_jax.py

PRINT_ABI := -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))'

# Only another version of Python needs an extension of its own.
test-jax-%: $(VENV)-jax-%/.jax native
	@test "$$($(<D)/bin/python $(PRINT_ABI))" = "$$($(BIN)/python $(PRINT_ABI))" \
		|| $(MAKE) native VENV=$(<D)
	@$(<D)/bin/python -c 'import jax, sys; print("JAX", jax.__version__, "on Python", sys.version)'
	$(<D)/bin/python -m pytest -q -n auto $(JAX_TESTS) $(ARGS)

$(VENV)-jax-%/.jax: pyproject.toml | $(VENV)/.tools
	$(if $(JAX_$*),,$(error There is no environment for JAX $*; define JAX_$* as its requirements))
	python=$(if $(PYTHON_$*),$$($(BIN)/python tools/find_python.py $(PYTHON_$*)),$(BIN)/python) \
		&& { test -x $(@D)/bin/python || "$$python" -m venv $(@D); }
	$(@D)/bin/python -m pip install --quiet $(JAX_$*) flatbuffers markdown-it-py pytest pytest-xdist \
		--editable . $(EDITABLE)
	@touch $@
