# make | make demo | make test | make bench [ONLY=name] | make install [PREFIX=/usr/local] | make deb
BUILD ?= build
PREFIX ?= /usr/local
DEB_FOLDER ?= $(BUILD)
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
JOBS ?= $(shell nproc)
# Debian's own Python is the one that sees Debian's pytest.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
export PERFLOOM_BUILD := $(abspath $(BUILD))

define build
	@scripts/install-packages $(1)
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(2) $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS)
endef

.PHONY: all demo test bench install deb clean
all:
	$(call build,build)

demo: all
	@scripts/demo

test:
	$(call build,build test,-DPERFLOOM_TESTS=ON)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	$(PYTHON) -m pytest -n $(JOBS) $(PYTEST_FLAGS)

bench:
	$(call build,build test peer bench,-DPERFLOOM_TESTS=ON)
	$(PYTHON) bench/run.py $(ONLY)

install: all
	cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

deb: all
	@scripts/install-packages deb
	cpack --config $(BUILD)/CPackConfig.cmake -B "$(DEB_FOLDER)"

clean:
	rm -rf $(BUILD)
