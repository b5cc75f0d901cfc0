PYTHON ?= python3.11
BIN := .venv/bin
PROGRAMS := .venv/programs
FIFTYONE := .venv/fiftyone
# Two files at a time. No thread may spin on the other's core, and each process finds the code compiled already.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest \
	--numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 15

.PHONY: demo test test-all lint install fiftyone constraints

demo: install
	$(BIN)/groundmill demo

test: install
	$(PYTEST) -m "not slow"

test-all: install fiftyone $(PROGRAMS)
	PATH="$$PATH:$(CURDIR)/$(PROGRAMS)/bin" $(PYTEST)

# A real S3 server, and Compose to read its own file. Those on PATH come first.
$(PROGRAMS): | install
	micromamba create -qy -p "$(CURDIR)/$@" -c conda-forge seaweedfs docker-compose \
		|| { rm -rf $@; echo "Tests that need weed or docker-compose will be skipped unless those are on PATH."; }

# For `groundmill browse`. Its pins conflict with ours, so it has an environment of its own.
fiftyone: $(FIFTYONE)/installed

# MongoDB comes from conda-forge where it can: fiftyone-db downloads it from mongodb.org, and for only some systems.
$(FIFTYONE)/installed: requirements-fiftyone.txt | install
	$(PYTHON) -m venv --clear $(FIFTYONE)
	$(FIFTYONE)/bin/pip install --no-deps --requirement requirements-fiftyone.txt
	if command -v micromamba >/dev/null; then \
		micromamba create -qy -p "$(CURDIR)/$(FIFTYONE)/mongodb" -c conda-forge mongodb=8.0; \
	else $(FIFTYONE)/bin/pip install fiftyone-db==1.4.1; fi
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# Pins what .venv holds. Upgrade there first.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt
