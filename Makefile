# Short cuts around CMake. Each installs the packages it needs on Debian and Ubuntu.
BUILD ?= build/release
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)
# Distributions install OpenCV and PyOpenCL for their own Python, which need not be the first on the path.
PYTHON ?= /usr/bin/python3

BUILD_PACKAGES = gcc libc6-dev cmake pkgconf ocl-icd-opencl-dev libjansson-dev libdw-dev libxxhash-dev
DEB_PACKAGES = dpkg-dev file
TEST_PACKAGES = g++ libcmocka-dev python3 pocl-opencl-icd libstb-dev git bash-completion $(DEB_PACKAGES)
LINT_PACKAGES = clang clang-format clang-tidy shellcheck flake8 eslint mypy python3-numpy

MAKEFLAGS += --no-print-directory
.PHONY: all demo test test-build test-large lint soak bench bench-peers bench-real install package clean

define build
	cmake -S . -B $(BUILD) --log-level=WARNING $(1) $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $(JOBS)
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

test: test-build
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

test-large: test-build
	$(BUILD)/tests/faults/hardships large_sizes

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
