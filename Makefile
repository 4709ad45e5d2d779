# Short cuts around CMake. Each installs the packages it needs on Debian and Ubuntu.
BUILD ?= build/release
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
CTEST ?= ctest
CTEST_FLAGS ?=
JOBS ?= $(shell nproc)
# Many tests spend most of their time waiting, so it takes more of them than cores to keep the cores busy.
TEST_JOBS ?= $(shell expr 2 \* $(JOBS))
# Set it to fail where a missing tool, permission or capability keeps a test from running.
REQUIRE_ALL ?=
# Distributions install OpenCV and PyOpenCL for their own Python, which need not be the first on the path.
PYTHON ?= /usr/bin/python3

BUILD_PACKAGES = gcc libc6-dev cmake pkgconf ocl-icd-opencl-dev libjansson-dev libdw-dev libxxhash-dev
DEB_PACKAGES = dpkg-dev file
TEST_PACKAGES = g++ libcmocka-dev python3 pocl-opencl-icd libstb-dev git bash-completion $(DEB_PACKAGES) \
    opencl-clhpp-headers
SANITIZER_PACKAGES = clang libclang-rt-dev llvm
TEST_ALL_PACKAGES = clang libclang-rt-dev libclblast-dev ffmpeg python3-opencv python3-pyopencl chromium oclgrind \
    mesa-opencl-icd abigail-tools qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf \
    libc6-dev-armhf-cross musl-tools libjemalloc2 libtcmalloc-minimal4
PYTHON_PACKAGES = python3-dev python3-venv python3-pyopencl
WINDOWS_PACKAGES = gcc libc6-dev cmake ocl-icd-opencl-dev libxxhash-dev gcc-mingw-w64-x86-64-win32 xz-utils
WINDOWS_TEST_PACKAGES = g++-mingw-w64-x86-64-posix wine wine64 pocl-opencl-icd python3 python3-venv clang lld
LINT_PACKAGES = clang clang-format clang-tidy shellcheck flake8 eslint mypy python3-numpy python3-dev python3-venv \
    mingw-w64-common

MAKEFLAGS += --no-print-directory
.PHONY: all demo test test-all test-build test-rest test-address test-thread build-address build-thread test-large \
    test-python windows test-windows lint soak bench bench-peers bench-real install package clean
# Each step uses all cores by itself, and several share a build folder.
.NOTPARALLEL:

define build
	cmake -S . -B $(BUILD) --log-level=WARNING $(1) $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $(JOBS)
endef

# Arguments: the build folder, the name of this part of the tests, and CTest's options that choose it.
define run_tests
	@echo "== $(2) tests"
	$(CTEST) --test-dir $(1) --parallel $(TEST_JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS) \
	    --test-output-size-passed 1000000 --output-junit $(abspath $(1))/$(2).xml $(3)
endef

all:
	@scripts/install-packages $(BUILD_PACKAGES)
	$(call build)

demo:
	@scripts/install-packages $(BUILD_PACKAGES) pocl-opencl-icd
	$(call build)
	$(BUILD)/clferry probe
	$(BUILD)/examples/round_trip
	$(BUILD)/examples/one_line

test-build:
	@scripts/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	$(call build,-DCLFERRY_TESTS=ON)

# The quick suite is the tests that have no label. tests/CMakeLists.txt lists the labels.
test: test-build
	$(call run_tests,$(BUILD),quick,--label-exclude .)
	@scripts/report-skips $(BUILD)/quick.xml

# The sanitizers last: PoCL leaks whenever it compiles, and by then its cache has every kernel.
test-all: test test-rest test-python test-windows test-old-glibc test-portable-wheel test-musl test-address test-thread

test-rest:
	@scripts/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES) $(TEST_ALL_PACKAGES)
	$(call build,-DCLFERRY_TESTS=ON -DCLFERRY_TEST_EVERYTHING=$(if $(REQUIRE_ALL),ON,OFF))
	$(call run_tests,$(BUILD),rest,--label-regex .)
	@scripts/report-skips $(if $(REQUIRE_ALL),--require-all) $(wildcard $(BUILD)/quick.xml) $(BUILD)/rest.xml

# It needs a package index, for the versions in tests/python/constraints.txt.
test-python:
	@scripts/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES) $(PYTHON_PACKAGES)
	cmake -S . -B $(BUILD) --log-level=WARNING -DCLFERRY_TESTS=ON $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $(JOBS) --target strict_driver
	CMAKE_ARGS="$(CMAKE_FLAGS)" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) tests/python/run $(PYTHON) $(BUILD)

# With clang, so that both compilers' warnings are seen. All builds share the kernels that PoCL has compiled.
build-address: SANITIZERS = address,undefined
build-thread: SANITIZERS = thread
build-address build-thread: build-%:
	@scripts/install-packages $(SANITIZER_PACKAGES)
	$(MAKE) test-build BUILD=build/$* CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_C_COMPILER=clang \
	    -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O1 -g1 -DNDEBUG' -DCLFERRY_SANITIZE=$(SANITIZERS) \
	    -DPOCL_CACHE=$(abspath $(BUILD))/tests/pocl-cache"

# Older sanitizer runtimes crash at random under the wider address randomisation of newer kernels.
test-address test-thread: CTEST = setarch --addr-no-randomize ctest
test-address test-thread: test-%: build-%
	$(call run_tests,build/$*,$*)

windows test-windows: CONFIGURE = cmake -S . -B build/windows --log-level=WARNING --toolchain cmake/mingw-w64.cmake \
    -DCMAKE_FIND_ROOT_PATH=$(abspath build/windows/dependencies) -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O2 -DNDEBUG' \
    $(CMAKE_FLAGS)
windows:
	@scripts/install-packages $(WINDOWS_PACKAGES)
	@scripts/windows-dependencies build/windows/dependencies
	$(CONFIGURE) -DCLFERRY_TESTS=OFF
	cmake --build build/windows --parallel $(JOBS)

test-windows: CTEST = tests/windows/with-wine build/windows/wine ctest
test-windows:
	@scripts/install-packages $(WINDOWS_PACKAGES) $(WINDOWS_TEST_PACKAGES)
	@scripts/windows-dependencies build/windows/dependencies
	@tests/windows/layers/install-driver build/windows/driver
	$(CONFIGURE) -DCLFERRY_TESTS=ON -DPOCL_CACHE=$(abspath $(BUILD))/tests/pocl-cache
	cmake --build build/windows --parallel $(JOBS)
	$(call run_tests,build/windows,windows)

test-large: test-build
	$(BUILD)/tests/faults/hardships large_sizes

# Other C libraries. Their folders are beside $(BUILD).
PORTABLE = $(abspath $(dir $(BUILD)))/portable
MUSL = $(abspath $(dir $(BUILD)))/musl
PORTABLE_FLAGS = -DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/glibc-2.17/toolchain.cmake -DCLFERRY_CONDA_ENV=$(PORTABLE)/env
.PHONY: package-portable wheel-portable test-old-glibc test-portable-wheel test-musl

package-portable:
	@scripts/install-packages cmake pkgconf
	@scripts/install-conda-packages $(PORTABLE) cmake/glibc-2.17/packages.txt
	cmake -S . -B $(PORTABLE)/build --log-level=WARNING $(CMAKE_FLAGS) $(PORTABLE_FLAGS) -DCMAKE_BUILD_TYPE=Release \
	    -DCMAKE_C_FLAGS_RELEASE='-O2 -DNDEBUG' -DCMAKE_INSTALL_LIBDIR=lib -DCLFERRY_EXAMPLES=OFF
	cmake --build $(PORTABLE)/build --parallel $(JOBS)
	cpack --config $(PORTABLE)/build/CPackConfig.cmake -B $(PORTABLE)/build/packages

wheel-portable:
	@scripts/install-packages cmake pkgconf
	@scripts/install-conda-packages $(PORTABLE) cmake/glibc-2.17/packages.txt cmake/glibc-2.17/python-packages.txt
	rm -rf $(PORTABLE)/wheels
	$(PORTABLE)/env/bin/python -m venv $(PORTABLE)/pip
	PIP_CONSTRAINT=$(CURDIR)/cmake/glibc-2.17/constraints.txt CMAKE_ARGS="$(CMAKE_FLAGS) $(PORTABLE_FLAGS)" \
	    CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(PORTABLE)/pip/bin/pip wheel --quiet --disable-pip-version-check --no-deps \
	    --wheel-dir $(PORTABLE)/wheels --config-settings wheel.tags=cp310-abi3-manylinux2014_x86_64 .

test-old-glibc: package-portable
	@scripts/install-packages $(BUILD_PACKAGES) python3
	@scripts/install-conda-packages $(PORTABLE) tests/libc/old-glibc/packages.txt
	cmake -S tests/libc/old-glibc -B $(PORTABLE)/tests --log-level=WARNING $(PORTABLE_FLAGS) -DPRODUCT=$(PORTABLE)/build
	cmake --build $(PORTABLE)/tests --parallel $(JOBS)
	$(call run_tests,$(PORTABLE)/tests,old-glibc)

test-portable-wheel: wheel-portable test-old-glibc
	tests/libc/old-glibc/test-wheel $(PORTABLE)

test-musl: all
	@scripts/install-packages musl-tools python3
	cmake -S tests/libc/musl -B $(MUSL) --log-level=WARNING -DCMAKE_C_COMPILER=musl-gcc -DHOST_BUILD=$(abspath $(BUILD))
	cmake --build $(MUSL) --parallel $(JOBS)
	$(call run_tests,$(MUSL),musl)

lint: test-build
	@scripts/install-packages $(LINT_PACKAGES)
	scripts/check-layout $(BUILD)
	scripts/lint $(BUILD)

soak: test-build
	$(BUILD)/tests/faults/soak

bench: all
	$(BUILD)/clferry bench

bench-peers: all
	bench/peers/run $(BUILD)

bench-real: all
	$(if $(DEVICE),,$(error Give a part of the device's name, as in: make bench-real DEVICE=NVIDIA))
	@scripts/install-packages ffmpeg python3-opencv python3-pyopencl
	$(PYTHON) bench/real --clferry $(BUILD)/clferry --device "$(DEVICE)" --json $(BUILD)/real.json

package: all
	@scripts/install-packages $(DEB_PACKAGES)
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)/packages

install: all
	@rm -f $(BUILD)/install_manifest.txt # root's, after an install with sudo
	cmake --install $(BUILD) --prefix "$(PREFIX)"

clean:
	rm -rf build
