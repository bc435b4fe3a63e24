PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo simulator test test-all lint docs conformance bench

demo: $(READY)
	$(BIN)/python examples/write_sentence.py
	$(BIN)/python examples/embed_sentences.py

# The first run builds the simulator, which the test processes then share through numba's cache.
simulator: $(READY)
	$(BIN)/sfumato run examples/bias_gelu.mlir --dim rows=1 > /dev/null

test: simulator
	$(BIN)/pytest -q -n auto -m "not slow"

test-all: simulator
	$(BIN)/pytest -q -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m sfumato.tools.reference > docs/reference.md

conformance: $(READY)
	$(BIN)/sfumato conformance -o docs/onnx-operations.md

bench: $(READY)
	$(BIN)/python benchmarks/tool_speed.py
	$(BIN)/python benchmarks/compile_speed.py
	$(BIN)/python benchmarks/verification.py
	$(BIN)/python benchmarks/gemm.py
	$(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/decode_layers.py
	$(BIN)/python benchmarks/switches.py
	$(BIN)/python benchmarks/language_models.py
	$(BIN)/python benchmarks/quantization.py
	$(BIN)/python benchmarks/tuning.py

$(READY): pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sfumato needs Python 3.11 or later")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
