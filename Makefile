PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/installed-qt
	$(BIN)/slide2pixel demo

test: .venv/installed-test
	scripts/desktop-libraries
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npe2 validate napari.yaml
	$(BIN)/pytest

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-qt: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[qt]"
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[qt,test]"
	touch $@ .venv/installed-qt
