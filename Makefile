# Thin calls of the CMake presets and of scripts/. Each target installs what it lacks on Debian 12.
.PHONY: build demo test lint bench bundle sanitize
JOBS ?= $(shell nproc)
SANITIZED_TESTS ?= all

build:
	scripts/setup
	cmake --preset default --log-level=WARNING
	cmake --build --preset default --parallel $(JOBS)

demo: build
	scripts/demo

test: build
	ctest --preset default --parallel $(JOBS)

lint: build
	scripts/setup --all
	scripts/lint

bench: build
	bench/run

bundle: build
	scripts/bundle

# The tests under ASan and UBSan. This also builds the program that scripts/fuzz runs.
sanitize:
	scripts/setup --all
	cmake --preset sanitize --log-level=WARNING
	cmake --build --preset sanitize --parallel $(JOBS)
	ctest --preset sanitize-$(SANITIZED_TESTS) --parallel $(JOBS)
