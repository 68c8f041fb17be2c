# Every target sets up .venv for itself. Choose its interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin

INSTALL := $(BIN)/pip install --constraint constraints.txt

.PHONY: demo test test-avx2 lint docs examples wheel cuda benchmark constraints

demo: .venv/.installed
	$(BIN)/dysarthric demo

# Most tests use one core. Idle OpenMP threads must sleep, or they would slow the other process.
# xdist's own order would leave the files with a few slow tests to the end, in one process.
test: .venv/.installed-dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder \
		--benchmark-disable

# The int8 kernels differ on processors without VNNI. These variables imitate one.
test-avx2: .venv/.installed-dev
	ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 OMP_WAIT_POLICY=passive $(BIN)/pytest \
		-k 'test_cpu_layers or in_any_batch or merged_weights or real_words' \
		tests/test_cpu_layers.py tests/test_wav2vec2_ctc.py tests/test_grammar.py \
		tests/adaptation/test_parts.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed-dev
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs docs/_build/html
	@echo "Open docs/_build/html/index.html"

# In one interpreter, so that PyTorch is imported once.
examples: .venv/.installed
	$(BIN)/python -c 'import glob, runpy; [runpy.run_path(f) for f in sorted(glob.glob("examples/*.py"))]'

wheel: .venv/.installed
	$(BIN)/python scripts/check_wheel.py

cuda: .venv/.installed-dev
	$(BIN)/python scripts/cuda.py

benchmark: .venv/.installed-dev .venv/.installed-peers
	$(BIN)/python benchmarks/everything.py $${DYSARTHRIC_DATA:-../shared/data} benchmark-results
	$(BIN)/pytest benchmarks

# Upgrades .venv and pins its versions. uv keeps those, and adds what other platforms need.
constraints: | $(BIN)/pip
	$(BIN)/pip install --upgrade --upgrade-strategy eager --editable ".[dev,microphone]" uv
	$(BIN)/pip freeze --all --exclude-editable | sed 's/+.*//' > .venv/constraints.txt
	$(BIN)/uv pip compile pyproject.toml --extra dev --extra microphone --universal \
		--python-version 3.11 --no-annotate --custom-compile-command "make constraints" \
		--no-python-downloads --system-certs --quiet \
		--output-file .venv/constraints.txt
	mv .venv/constraints.txt constraints.txt

# A stamp is written only after pip succeeds, so an interrupted set-up is repeated.
.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[$*]"
	touch $@ .venv/.installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv
