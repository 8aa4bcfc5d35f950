PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Tests often wait for a server, so it takes three workers to fill two cores.
PYTEST := $(BIN)/pytest -n 3 --dist loadfile

.PHONY: install demo test test-all lint protos bench detectability-bundle

install: .venv/.everything

demo: .venv/.base
	$(BIN)/reconiq demo

test: install
	$(PYTEST) -m "not long"

test-all: install
	$(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/python protos/generate.py --check

protos: install
	$(BIN)/python protos/generate.py

bench: install
	$(BIN)/python -m benchmarks --data $(DATA)

detectability-bundle: install
	$(BIN)/reconiq train detectability $(DATA)/ct/chest $(DATA)/ct/chest-slices $(DATA)/ct/one-scanner \
	  $(DATA)/mr/brain --modality MR \
	  --out services/reconiq/bundles/detectability --version 2.0.0 \
	  --source "LIDC-IDRI (Armato et al.), The Cancer Imaging Archive=CC BY 3.0" \
	  --source "TCGA-LUAD and TCGA-LUSC, The Cancer Imaging Archive=CC BY 3.0" \
	  --source "Lung-PET-CT-Dx, The Cancer Imaging Archive=CC BY 4.0" \
	  --source "Soft-tissue-Sarcoma, The Cancer Imaging Archive=CC BY 3.0" \
	  --source "Ljubljana multiple sclerosis databases (Lesjak et al.)=CC BY"

.venv/.base: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	$(BIN)/python -m compileall -q services training
	touch $@

.venv/.everything: .venv/.base
	$(PIP) --editable '.[train,cluster,dev]'
	touch $@
