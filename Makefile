PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# The committed outputs are a CPU's, which a GPU would round otherwise.
ON_CPU := CUDA_VISIBLE_DEVICES=

.PHONY: book test refresh rehearse colab record verify gpu mutants clean

book: $(INSTALLED)  ## Execute a copy of every notebook and render _build/html.
	$(ON_CPU) $(BIN)/python -m tools.notebooks book
	@echo "Open _build/html/index.html"

# Test files run two at a time, by name. By default those with the fewest tests go last, and they are the slowest.
test: $(INSTALLED)  ## Lint, types, tests, notebook pairs, and every notebook's outputs.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
	$(BIN)/python -m tools.notebooks check
	$(ON_CPU) OMP_NUM_THREADS=1 $(BIN)/python -m pytest -p tools.own_sockets \
		--numprocesses 2 --dist loadfile --nbval --nbval-current-env notebooks

refresh: $(INSTALLED)  ## Rewrite the committed notebooks; ONLY="gate cost" picks some.
	$(ON_CPU) $(BIN)/python -m tools.notebooks refresh $(ONLY)

rehearse: $(INSTALLED)  ## Run the GPU profiles at tiny scale, with random weights.
	$(BIN)/python -m tools.notebooks rehearse $(ONLY)
	$(BIN)/python -m tools.gpu --rehearse

colab: $(INSTALLED)  ## Ask pip whether the notebooks' first cell can install on Colab's versions.
	$(BIN)/python -m tools.colab --check

# In the order in which they matter. Whatever is already stored is passed over.
# For record and verify, DECODED is a data root with libjpeg 9's pixels (book/from_tpt.md).
IN_ORDER := fixed-prompts tda mixed-precision table-1 clip-ablations ablation-streams table-6 \
	strangers active-classes table-14 table-10 further-sets unseen tuned-tokens

record: $(INSTALLED)  ## Go on recording CLIP on the CPU; DATA is a root with the complete sets.
	$(if $(DECODED),$(BIN)/uctpt record table-1-libjpeg-9 --device cpu --data-root $(DECODED))
	$(BIN)/uctpt record $(IN_ORDER) --device cpu --data-root $(DATA)

gpu:  ## On a GPU: its tests, float16 against float32, and the benchmark. It installs nothing.
	$(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON)) -m tools.gpu

verify: $(INSTALLED)  ## Recompute a sample of the stored CPU records; DATA is the data root.
	$(BIN)/python -m tools.verify $(DATA) $(DECODED)

mutants: $(INSTALLED)  ## Break a copy of the core in known ways; a test must notice each.
	$(BIN)/python -m tools.mutants

clean:
	rm -rf _build

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[test]"
	touch $@
