PYTHON ?= python3
BIN := .venv/bin
PEER := .venv/peer

.PHONY: demo test check-gpu bench bench-gpu bench-accuracy reference

demo: .venv/.installed
	$(BIN)/accelerate launch --num_processes 1 --num_machines 1 --mixed_precision no --dynamo_backend no \
		examples/train_vit.py --dataset synthetic --output_dir runs/demo --overwrite_output_dir
	@echo
	@echo "That was synthetic audio. The report is runs/demo/report.html"
	@echo "To train on your own clips, put them in one folder a class and run:"
	@echo "  $(BIN)/spectro-hf train --dataset path/to/clips --output_dir out"

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

check-gpu: .venv/.installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'There is no CUDA device.')"
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 tests/test_cuda.py
	$(BIN)/python -m benchmarks.gpu

bench: export GOMP_SPINCOUNT ?= 10000
bench: .venv/.installed-dev $(PEER)/.installed
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.matrix_rate
	$(BIN)/python -m benchmarks.layers
	$(BIN)/python -m benchmarks.training --keep runs --peer_python $(PEER)/bin/python
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.gpu

bench-gpu: .venv/.installed
	$(BIN)/python -m benchmarks.gpu

bench-accuracy: .venv/.installed
	$(BIN)/python -m benchmarks.accuracy

reference: .venv/.installed
	$(BIN)/python docs/make_reference.py

# OpenSoundscape pins its own dependencies.
$(PEER)/.installed:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet opensoundscape safetensors
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed
