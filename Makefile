PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1

.PHONY: install demo test lint airflow bench

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement requirements.txt
	.venv/bin/python -m pip install --quiet --no-deps --editable .
	touch $@

demo: install
	.venv/bin/dvc repro
	@cat work/evaluation/comparison.txt
	@echo "The full report is work/evaluation/report.html"

# Two workers share the cores, so idle OpenMP threads must not spin. The slow Airflow tests start first.
test: install
	OMP_WAIT_POLICY=passive .venv/bin/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

airflow: install
	exec .venv/bin/tripchoice airflow

bench: install
	.venv/bin/python benchmarks/peers.py
