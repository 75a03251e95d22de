# Thin calls of the CMake presets and of scripts/. Each target installs what it lacks on Debian 12.
.PHONY: build demo test lint bench sanitize

build:
	scripts/setup
	cmake --preset default --log-level=WARNING
	cmake --build --preset default

demo: build
	scripts/demo

test: build
	ctest --preset default

lint: build
	scripts/setup --all
	scripts/lint
