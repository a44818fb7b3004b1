PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# More papermill arguments, as in: make train ARGS="-p layouts C"
ARGS ?=

.PHONY: train test lab bench notebooks

train: $(READY)
	@mkdir -p outputs
	$(BIN)/papermill notebooks/03_train.ipynb outputs/03_train.ipynb --log-output --no-progress-bar $(ARGS)
	@echo "The results are in outputs/03_train.ipynb. Open it with: make lab"

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lab: $(READY)
	$(BIN)/jupyter lab

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# Execute the notebooks in place, as they are committed. This includes the main job.
notebooks: $(READY)
	$(BIN)/jupyter nbconvert --execute --inplace --coalesce-streams \
		--ExecutePreprocessor.record_timing=False notebooks/0*.ipynb

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c constraints.txt -e ".[parquet,slurm,dev]"
	@touch $@
