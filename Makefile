PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# More papermill arguments, as in: make train ARGS="-p layouts C"
ARGS ?=
# A build of torch other than PyPI's, as in: make train TORCH=cpu. The choice is remembered.
TORCH = $(patsubst .venv/.torch-%,%,$(wildcard .venv/.torch-*))
# Files in their given order, so that the short notebooks come last and all workers end together.
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# Any Python can run this, however old.
CHECK := import sys; sys.version_info >= (3, 11) or sys.exit("rpmlib needs Python 3.11 or later, \
	but %s is %s. %s" % (sys.executable, sys.version.split()[0], sys.argv[1]))

.PHONY: install train test quick lab bench notebooks

train: $(READY)
	@mkdir -p outputs
	$(BIN)/papermill notebooks/03_train.ipynb outputs/03_train.ipynb --log-output --no-progress-bar $(ARGS)
	@echo "The results are in outputs/03_train.ipynb. Open it with: make lab"

install: $(READY)

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest $(PARALLEL)

# All but the notebooks, and the tests that start processes or train at length.
quick: $(READY)
	$(BIN)/ruff check .
	$(BIN)/pytest tests -m "not slow" $(PARALLEL)

lab: $(READY)
	$(BIN)/jupyter lab

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# Execute the notebooks in place, as they are committed. This includes the main job.
notebooks: $(READY)
	$(BIN)/jupyter nbconvert --execute --inplace --coalesce-streams \
		--ExecutePreprocessor.record_timing=False \
		--ExecutePreprocessor.store_widget_state=False notebooks/0*.ipynb

.venv:
	@$(PYTHON) -c '$(CHECK)' "Name a newer one, as in: make PYTHON=python3.12"
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

# PyTorch's index lacks the pinned versions of torch's dependencies, which come from PyPI below.
.venv/.torch-%: constraints.txt | .venv
	@$(BIN)/python -c '$(CHECK)' "Remove .venv, and run make with a newer one."
	$(BIN)/python -m pip install -c constraints.txt --no-deps --force-reinstall torch \
		--index-url https://download.pytorch.org/whl/$*
	@rm -f .venv/.torch-* && touch $@

$(READY): pyproject.toml constraints.txt $(TORCH:%=.venv/.torch-%) | .venv
	@$(BIN)/python -c '$(CHECK)' "Remove .venv, and run make with a newer one."
	$(BIN)/python -m pip install -c constraints.txt -e ".[parquet,slurm,dev]"
	@touch $@
