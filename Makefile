PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1

.PHONY: install browser demo test lint airflow bench

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.12")'
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --no-compile --requirement requirements.txt
	.venv/bin/python -m pip install --quiet --no-deps --editable .
	@# pip would compile on one core. A few packages ship files that are not meant to compile.
	.venv/bin/python -m compileall -qq -j 0 .venv/lib src || true
	touch $@

# DVC must be told when there is no Git repository, as in an unpacked archive.
demo: install
	@test -e .git || .venv/bin/dvc config --local core.no_scm true
	.venv/bin/dvc repro
	@cat work/evaluation/comparison.txt
	@echo "The full report is work/evaluation/report.html"

browser: install
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null \
		|| .venv/bin/python -m playwright install --no-shell chromium \
		|| echo "Chromium could not be fetched, so the tests that need a browser will be skipped."

# Three workers keep two cores busy while servers start, so idle OpenMP threads must not spin.
# The slow Airflow tests start first.
test: browser
	OMP_WAIT_POLICY=passive .venv/bin/python -m pytest -rfEs --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

airflow: install
	exec .venv/bin/tripchoice airflow

bench: install
	.venv/bin/python benchmarks/peers.py
