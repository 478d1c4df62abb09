PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Every install names torch, so that no other package replaces it with a different build.
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check torch==2.13.0

.PHONY: demo test test-oldest test-onnx lint docs dist-check bench gpu pretrain

demo: $(VENV)/.base
	$(BIN)/graphattn demo

test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile

# Every layer through both ONNX exporters, of which `make test` tries a few.
test-onnx: $(VENV)/.test
	GRAPHATTN_EXPORT_ALL=1 OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 tests/laws/test_onnx.py

# Every dependency at its lower bound. torch comes from conda-forge, which has CPU builds of old ones.
# Triton and torchao need a newer torch.
OLDEST := build/oldest
test-oldest:
	mkdir -p build
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > $(OLDEST).txt
	micromamba create -y -q -p $(CURDIR)/$(OLDEST) -c conda-forge python=3.11 pip \
	  "py$$(grep ^torch== $(OLDEST).txt | tr -s =)=cpu*" "$$(grep ^numpy== $(OLDEST).txt)"
	$(OLDEST)/bin/pip install -q $$(grep -v ^torch== $(OLDEST).txt) \
	  pytest pytest-xdist hypothesis clingo onnx owlrl playwright problog pysdd rdkit scikit-learn
	$(OLDEST)/bin/pip install -q --no-deps -e .
	OMP_NUM_THREADS=1 $(OLDEST)/bin/python -m pytest -q -n 2 --dist loadfile \
	  --ignore tests/ops/cuda --ignore graphattn/ops/cuda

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
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/accelerate.py
	$(BIN)/python benchmarks/porting.py
	$(BIN)/python benchmarks/blocks.py
	$(BIN)/python benchmarks/relations.py
	$(BIN)/python benchmarks/sequence.py
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/rules.py
	$(BIN)/python benchmarks/probabilities.py

# For a machine with a GPU and its own torch: it uses the ambient Python and installs nothing.
# The tests' time goes into compiling kernels, so eight processes share them.
# Each part has a limit, ten minutes in all, and runs even if the one before it failed.
# A file that fails to import is listed as ERROR, which fails its process.
GPU_TESTS := tests/ops/cuda --ignore tests/ops/cuda/test_compilation.py
gpu: SHELL := bash -o pipefail
gpu:
	timeout 30 $(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU.')"
	export PYTHONPATH=.:$$PYTHONPATH OMP_NUM_THREADS=2; failed=0; \
	timeout 60 $(PYTHON) -m pytest -q -m gpu tests/logic/test_layer.py \
	  tests/reasoning/training/test_stages.py --continue-on-collection-errors || failed=1; \
	timeout 30 $(PYTHON) -m pytest -q --collect-only $(GPU_TESTS) | grep -E '::|^ERROR' \
	  | timeout 240 xargs -r -d '\n' -n 16 -P 8 $(PYTHON) -m pytest -q || failed=1; \
	timeout 265 $(PYTHON) benchmarks/attention.py --device cuda || failed=1; \
	exit $$failed

$(VENV)/.torch:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(PIP)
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

# DGL's own requirements would replace torch, and DeepProbLog's torchvision may not fit its build.
$(VENV)/.bench: $(VENV)/.torch pyproject.toml
	$(PIP) -e '.[bench,int8,molecules]'
	$(PIP) --no-deps dgl==1.1.3 'deepproblog>=2.1'
	touch $@
