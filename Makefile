PYTHON ?= python3
PIP = .venv/bin/python -m pip install --quiet --no-compile --disable-pip-version-check

.PHONY: demo test lint

demo: .venv/demo-ready
	.venv/bin/standcount demo --out demo-out

test: .venv/test-ready
	.venv/bin/python -m pytest --quiet --numprocesses=auto

lint: .venv/test-ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.ci/typecheck

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml | .venv/bin/python
	$(PIP) --editable '.[review,openvino]'
	touch $@

.venv/test-ready: pyproject.toml .ci/system | .venv/bin/python
	$(PIP) --editable '.[dev]'
	.ci/system
	touch $@
