PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/installed-qt
	$(BIN)/slide2pixel demo

test: .venv/installed-test
	scripts/desktop-libraries
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npe2 validate napari.yaml
	$(BIN)/mkdocs build --strict
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

bench: .venv/installed-test
	$(if $(and $(SLIDE),$(MODEL),$(MANIFEST)),,$(error Run: make bench SLIDE=a-large-slide.svs MODEL=a-cell-model MANIFEST=a-study.csv HOLD_OUT="S5 S6"))
	$(BIN)/python -m pip install --quiet -e ".[bench]"
	$(BIN)/python benchmarks/scoring.py "$(SLIDE)" "$(MODEL)"
	$(BIN)/python benchmarks/first_look.py "$(MODEL)" "$(MANIFEST)" $(HOLD_OUT)
	$(BIN)/python benchmarks/training.py "$(MANIFEST)" $(addprefix --hold-out=,$(HOLD_OUT))
	$(BIN)/python benchmarks/saved_maps.py "$(SLIDE)" "$(MODEL)"
	$(BIN)/python benchmarks/explaining.py "$(SLIDE)" "$(MODEL)"
	$(BIN)/python benchmarks/interfaces.py slide "$(SLIDE)" "$(MODEL)"
	$(BIN)/python benchmarks/viewing.py "$(SLIDE)"
	$(BIN)/python benchmarks/first_paint.py "$(SLIDE)"
	$(BIN)/python benchmarks/annotations.py "$(SLIDE)"
	$(BIN)/python benchmarks/study.py
	$(BIN)/python benchmarks/training_memory.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-qt: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[qt]"
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[qt,test]"
	touch $@ .venv/installed-qt
