PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel bench studies

demo: .venv/.demo
	mkdir -p demo
	$(BIN)/python examples/melanoma.py demo/melanoma.csv
	$(BIN)/credibly means demo/melanoma.csv --treatment 'melanoma_*' --control 'other_*' \
		--out demo/effects.csv --plot demo/effects.png
	@echo "Wrote demo/effects.csv and demo/effects.png"

test: .venv/.dev
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --jobs 2 docs build/manual
	@echo "Wrote build/manual/index.html"

wheel: .venv/.dev
	rm -rf dist build/installed
	$(BIN)/python -m build --wheel --quiet
	$(PYTHON) -m venv build/installed
	build/installed/bin/python -m pip install --quiet --no-compile dist/*.whl
	build/installed/bin/python .ci/installed.py

bench: .venv/.dev
	for script in benchmarks/*_speed.py benchmarks/*_accuracy.py; do $(BIN)/python $$script || exit; done

studies: .venv/.dev
	for script in $(filter-out %/report.py %/true_functions.py,$(wildcard studies/*.py)); do $(BIN)/python $$script || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
