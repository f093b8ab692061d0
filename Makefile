PYTHON ?= python3
BIN := .venv/bin
ARGS ?=

# nvcc alone is not enough: a CUDA build does not load on a machine without the driver.
HAS_CUDA := $(shell command -v nvcc >/dev/null && nvidia-smi -L 2>/dev/null | grep -q GPU && echo yes)
CMAKE_ARGS ?= -DLLAVA_BUILD=OFF $(if $(HAS_CUDA),-DGGML_CUDA=on)
export CMAKE_ARGS
# pip would take a cached CPU wheel for a CUDA one, so that has a cache of its own.
CUDA_CACHE := $(if $(HAS_CUDA),--cache-dir "$(HOME)/.cache/pip-cuda")

.PHONY: run test lint bench accuracy arrival waiting agents windows image mutate kills soak fuzz false-repairs schema

run: .venv/.engine
	$(BIN)/wiremend serve $(ARGS)

test: .venv/.dev .venv/.templates
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.rigs .peers/bin/python
	TENSORZERO_PYTHON=.peers/bin/python $(BIN)/python -m bench.speed $(ARGS)
	$(BIN)/python -m bench.speed.requests

# Its other requirements are the SDKs of hosted models, which the checker does not need.
accuracy: .venv/.dev .venv/.engine
	$(BIN)/pip install -q --no-deps bfcl-eval==2026.3.23
	$(BIN)/python -m bench.accuracy $(ARGS)

arrival: .venv/.dev .venv/.engine .engines/mlx .engines/vllm
	$(BIN)/python -m bench.arrival $(ARGS)

waiting: .venv/.dev .venv/.templates
	$(BIN)/python -m bench.waiting $(ARGS)
	$(BIN)/python -m bench.cache_harm

# In a network of its own, since several of these agents call their makers whatever they are told.
agents: .venv/.dev .engines/aider .engines/node
	cd tests/agents/more && npm install --no-package-lock --no-audit --no-fund
	PATH="$(abspath .engines/node/bin):$$PATH" unshare -rn sh -c '$(BIN)/python -m tests.support.loopback && $(BIN)/pytest -m new_user $(ARGS)'

windows: .venv/.dev
	.ci/windows --version
	$(BIN)/pytest -m windows $(ARGS)

image: .venv/.dev
	.ci/image

mutate: .venv/.dev
	$(BIN)/pip install -q cosmic-ray pytest-cov
	$(BIN)/python -m bench.mutate $(ARGS)

kills: .venv/.dev
	$(BIN)/python -m bench.kills $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m bench.soak $(ARGS)
	$(BIN)/python -m bench.extremes

fuzz: .venv/.rigs
	$(BIN)/python -m bench.fuzz -artifact_prefix=.venv/ -len_control=0 -max_len=512 $(or $(ARGS),-max_total_time=60)

false-repairs: .venv/.dev
	$(BIN)/python -m bench.false_repairs $(ARGS)

schema: .venv/.dev
	$(BIN)/python -m bench.write_schema

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.engine: pyproject.toml | $(BIN)/python
	@echo "Installing llama-cpp-python. The first time, it compiles for up to 10 minutes; pip then keeps the wheel."
	$(BIN)/pip install $(CUDA_CACHE) -e '.[engine]'
	touch $@

.venv/.dev .venv/.rigs: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e '.[$*]'
	touch $@

# Only its chat templates are used.
.venv/.templates: | $(BIN)/python
	$(BIN)/pip install -q --no-deps trl==1.21.0
	touch $@

.engines/aider:
	$(PYTHON) -m venv $@
	$@/bin/pip install -q aider-chat

.engines/node:
	micromamba create -y -q -p $(abspath $@) -c conda-forge 'nodejs>=22'

.peers/bin/python:
	$(PYTHON) -m venv .peers
	.peers/bin/pip install tensorzero

.engines/vllm:
	.ci/install-vllm

.engines/mlx:
	$(PYTHON) -m venv $@
	$@/bin/pip install 'mlx[cpu]' mlx-lm
