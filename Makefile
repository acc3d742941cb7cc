# make          install what is missing and build into .venv
# make demo     train a convolutional network on Fashion-MNIST
# make test     run the C++ and Python tests
# make sanitize run tests under AddressSanitizer with UndefinedBehaviorSanitizer, and ThreadSanitizer
# make fuzz     fuzz the readers of files, and graphs, for FUZZ_SECONDS each; FUZZ_TARGETS chooses
# make test-gpu hold the op table and the examples on a GPU against the CPU's answers
# make cuda     install NVIDIA's libraries and headers into .venv, in place of a CUDA toolkit
# make lint     run clang-format, clang-tidy, ruff and mypy; `make format` fixes what it can
# make docs     rewrite docs/ops.md from the registry of ops
# make wheel    leave a self-contained wheel in dist/; CUDA=0 leaves out the CUDA back end, and
#               FOR_PYTHON names another Python to build it for
# make bench    compare with the peers that `make peers` installs, or that TF1, TF2 and OTHERS name;
#               WORKLOADS and PEERS choose among them, and DEVICE=gpu times the steps on a GPU
# make scaling  time the CNN's training on two MPI ranks against one
# make sweep    time matmul and convolution shapes beside PyTorch; SHAPES is a filter
# make compat   check that TF1 and TF2 restore, train and serve what flowstone writes
#
# With WHEEL=FILE, test-gpu and bench run that wheel in PYTHON, and build and download nothing.

PYTHON ?= python3
JOBS ?= $(shell nproc)
TF1 ?= $(wildcard build/peers/tf1/bin/python)
TF2 ?= $(wildcard build/peers/tf2/bin/python)
OTHERS ?= $(wildcard build/peers/others/bin/python)

DEVICE ?= cpu
FUZZ_SECONDS ?= 600

BIN := .venv/bin
CXX_FILES = $(shell find bench bindings examples include src tests -name '*.cc' -o -name '*.h')
BUILD_PACKAGES := cmake g++ libeigen3-dev libfarmhash-dev libfmt-dev libgtest-dev libhwy-dev \
                  libjpeg-dev libpng-dev libprotobuf-dev libre2-dev libsnappy-dev ninja-build \
                  protobuf-compiler python3-dev python3-venv zlib1g-dev
CONFIGURE = cmake -S . -G Ninja -DFLOWSTONE_TESTS=ON -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python"
INSTALL = $(BIN)/pip install -q --config-settings wheel.cmake=false \
          --config-settings editable.mode=inplace
BENCH_cpu = bench/run.py --tf1 "$(TF1)"
BENCH_gpu = bench/run_gpu.py

# What test-gpu and bench need, and the Python that they run.
ifdef WHEEL
FLOWSTONE := unpacked-wheel
RUN := PYTHONPATH="$(CURDIR)/build/unpacked$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON)
OTHERS := $(or $(OTHERS),$(if $(filter gpu,$(DEVICE)),$(PYTHON)))
else
FLOWSTONE := build
RUN := $(BIN)/python
endif

# Installs those of the given Debian packages that are missing. Other systems bring their own.
define install_packages
@command -v dpkg-query >/dev/null || exit 0; \
missing=$$(for package in $(1); do \
  dpkg-query -Wf '$${db:Status-Status}\n' $$package 2>/dev/null | grep -qx installed \
    || echo $$package; done); \
[ -z "$$missing" ] || { \
  [ $$(id -u) = 0 ] || sudo=sudo; set -x; \
  $$sudo apt-get update -qq && \
  $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends $$missing; }
endef

.PHONY: build packages dataset mpi linters demo test lint format docs wheel bench sweep compat peers clean
.PHONY: scaling cuda test-gpu unpacked-wheel sanitizers sanitize fuzz
.NOTPARALLEL:

build: build/build.ninja
	cmake --build build -j $(JOBS) --target _engine

packages:
	$(call install_packages,$(BUILD_PACKAGES))

dataset:
	$(call install_packages,dataset-fashion-mnist)

mpi:
	$(call install_packages,$(if $(shell command -v mpiexec),,openmpi-bin))

linters:
	$(call install_packages,clang-format clang-tidy libbenchmark-dev)

sanitizers:
	$(call install_packages,clang libclang-rt-dev llvm)

# The install only points at python/. The extension is built there by the rules above.
.venv/installed: pyproject.toml | packages
	$(PYTHON) -m venv .venv
	$(INSTALL) -e '.[dev,mpi]'
	touch $@

build/build.ninja: .venv/installed
	$(CONFIGURE) -B build -DFLOWSTONE_IN_PLACE=ON

build/address/build.ninja build/thread/build.ninja: build/%/build.ninja: .venv/installed | sanitizers
	$(CONFIGURE) -B build/$* -DCMAKE_CXX_COMPILER=clang++ -DFLOWSTONE_SANITIZE=$* -DFLOWSTONE_CUDA=OFF

# The last three hold headers that the libraries' own include.
cuda: build/build.ninja
	$(INSTALL) -e '.[cuda]' nvidia-cuda-runtime~=13.0.0 nvidia-cuda-crt~=13.0.0 \
	  nvidia-cuda-cccl~=13.0.0
	$(CONFIGURE) -B build

unpacked-wheel:
	rm -rf build/unpacked
	$(PYTHON) -m pip install -q --no-index --no-deps --target build/unpacked "$(WHEEL)"

demo: dataset build
	rm -rf build/demo
	$(BIN)/flowstone run examples/fashion_mnist.py --logdir build/demo
	@echo "To see the run: $(BIN)/tensorboard --logdir build/demo"

test: dataset mpi build
	cmake --build build -j $(JOBS) --target engine_tests api_tests cuda_tests
	build/engine_tests --gtest_brief=1
	build/api_tests --gtest_brief=1
	FLOWSTONE_BUILD=build $(BIN)/pytest -q --ignore tests/python/cuda
	$(BIN)/python tests/cuda_double/check.py build $(JOBS)

sanitize: sanitize-address sanitize-thread

sanitize-%: build/%/build.ninja
	cmake --build build/$* -j $(JOBS) --target engine_tests api_tests sanitized_python
	$(BIN)/python tests/sanitize/run.py $*

fuzz: build build/address/build.ninja
	cmake --build build/address -j $(JOBS) --target fuzzer
	$(BIN)/python tests/fuzz/seeds.py build/fuzzing
	$(BIN)/python tests/fuzz/run.py build/address/fuzz/fuzzer build/fuzzing $(FUZZ_SECONDS) \
	  $(FUZZ_TARGETS)

test-gpu: $(FLOWSTONE)
	$(RUN) tests/gpu/run.py

# clang-tidy has a folder of its own, because it cannot read g++'s precompiled headers.
lint: linters .venv/installed
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(CONFIGURE) -B build/lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
	  -DFLOWSTONE_BENCHMARKS=ON --log-level=WARNING
	cmake --build build/lint --target flowstone_messages
	@printf '%s\n' $(filter %.cc,$(CXX_FILES)) | xargs -P $(JOBS) -n 1 clang-tidy -p build/lint --quiet \
	  --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics

format: linters .venv/installed
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	@clang-format -i $(CXX_FILES)

docs: build
	$(BIN)/python docs/list_ops.py > docs/ops.md

# The pip that came with this Python may not run on a newer FOR_PYTHON.
wheel: .venv/installed
	$(BIN)/pip install -q --upgrade auditwheel patchelf pip
	rm -rf build/wheel
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(BIN)/pip $(if $(FOR_PYTHON),--python $(FOR_PYTHON)) \
	  wheel --no-deps -w build/wheel . \
	  --config-settings cmake.define.$(if $(filter 0,$(CUDA)),FLOWSTONE_CUDA=OFF,FLOWSTONE_REQUIRE_CUDA=ON) \
	  --config-settings cmake.define.FLOWSTONE_NVIDIA_WHEELS="$$(echo "$(CURDIR)"/.venv/lib/*/site-packages)/nvidia"
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair -w dist build/wheel/*.whl

bench: $(FLOWSTONE)
	$(RUN) $(or $(BENCH_$(DEVICE)),$(error DEVICE must be cpu or gpu)) $(WORKLOADS) \
	  --tf2 "$(TF2)" --others "$(OTHERS)" $(if $(PEERS),--peers $(PEERS))

scaling: mpi build
	$(BIN)/python bench/scaling.py

# Flowstone and PyTorch share a process here, so OTHERS must be the same version of Python.
sweep: build
	PYTHONPATH=python $(or $(OTHERS),$(BIN)/python) bench/sweep.py '$(SHAPES)' $(if $(OTHERS),,--alone)

compat: build
	$(BIN)/python tests/compat/run.py $(TF1) $(TF2)

# TensorFlow 1.14 needs Python 3.7, which comes from conda-forge.
peers: packages
	$(PYTHON) -m venv build/peers/tf2
	build/peers/tf2/bin/pip install -q tensorflow
	$(PYTHON) -m venv build/peers/others
	build/peers/others/bin/pip install -q jax onnx onnxruntime torch
	micromamba create -qy -p "$(CURDIR)/build/peers/tf1" -c conda-forge python=3.7 tensorflow=1.14 \
	  'protobuf<3.21' 'numpy<1.20'

clean:
	rm -rf .venv build dist python/flowstone/_engine.*.so python/flowstone/_messages.binpb
