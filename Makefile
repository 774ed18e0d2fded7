PYTHON ?= python3
BIN := .venv/bin

.PHONY: app test lint notebooks

app: .venv/with-core
	$(BIN)/streamlit run app.py

test: .venv/with-test
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# In a container the user is often root. JupyterLab still asks for its token.
notebooks: .venv/with-notebooks
	$(BIN)/jupyter lab --ip=127.0.0.1 --allow-root notebooks

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A stamp for each set of extras, so that pip runs only when the requirements change.
.venv/with-%: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
