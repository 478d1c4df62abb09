PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint docs dist-check bench gpu pretrain

demo: $(VENV)/.base
	$(BIN)/graphattn demo

test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.docs
	$(BIN)/zensical build --strict --clean

# Remakes the reasoner's weights from the public graphs under GRAPHATTN_DATA.
pretrain: $(VENV)/.base
	$(BIN)/python -m graphattn.reasoning.training.pretraining

dist-check:
	PYTHON=$(PYTHON) .ci/dist-check

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/attention.py
	$(BIN)/python benchmarks/accelerate.py
	$(BIN)/python benchmarks/relations.py
	$(BIN)/python benchmarks/sequence.py
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/rules.py
	$(BIN)/python benchmarks/probabilities.py

# For a machine with a GPU and its own torch: it uses the ambient Python and installs nothing.
# The tests' time goes into compiling kernels, so eight processes share them.
# A file that fails to import is listed as ERROR, which fails its process.
gpu: SHELL := bash -o pipefail
gpu:
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU.')"
	$(PYTHON) -m pytest -q --collect-only tests/ops/cuda --ignore tests/ops/cuda/test_compilation.py \
	  | grep -E '::|^ERROR' | xargs -r -d '\n' -n 16 -P 8 $(PYTHON) -m pytest -q
	PYTHONPATH=.:$$PYTHONPATH $(PYTHON) benchmarks/attention.py --device cuda

# torch comes first and pinned, so that no other package pulls in a different build.
$(VENV)/.torch:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(PIP) torch==2.13.0
	touch $@

$(VENV)/.base: $(VENV)/.torch pyproject.toml
	$(PIP) -e .
	touch $@

# torch's CPU build brings no Triton, so this names the one that its CUDA builds bring.
$(VENV)/.test: $(VENV)/.torch pyproject.toml
	$(PIP) -e '.[test]' 'triton==3.7.1; sys_platform == "linux"'
	touch $@

$(VENV)/.docs: $(VENV)/.torch pyproject.toml
	$(PIP) -e '.[docs]'
	touch $@

# DGL's own requirements would replace torch.
$(VENV)/.bench: $(VENV)/.torch pyproject.toml
	$(PIP) -e '.[bench,int8]'
	$(PIP) --no-deps dgl==1.1.3
	touch $@
