# Each target does its own set-up. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
unexport PYTHONDONTWRITEBYTECODE

# A checkout needs no man pages, and making them would install the dependencies twice.
export HATCH_BUILD_NO_HOOKS := true

.PHONY: run test lint docs bench clean

run: $(VENV)/.run
	@fluxres start --size 4 --hosts 'n[0-3]' sh examples/tour.sh

test: $(VENV)/.dev
	@scripts/need-packages sharness jq hwloc-nox procps perl git iproute2 tmux groff-base munge
	@scripts/need-packages gcc libc6-dev mpich libmpich-dev openmpi-bin libopenmpi-dev
	@scripts/get-promtool $(VENV)/bin
	@$(VENV)/bin/python -m compileall -q fluxres
	@scripts/run-tests

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy --strict fluxres
	$(VENV)/bin/lint-imports

docs: $(VENV)/.run
	$(VENV)/bin/python -m scripts.reference

bench: $(VENV)/.run
	$(VENV)/bin/pip install --quiet --editable '.[bench]'
	$(VENV)/bin/python -m compileall -q fluxres
	$(VENV)/bin/python -m benchmarks all

clean:
	rm -rf $(VENV) dist t/sharness/test-results

$(VENV)/.run: pyproject.toml
	@scripts/need-packages libpciaccess0
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need-packages python3-venv
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	@$(VENV)/bin/python -m compileall -q fluxres
	@touch $@

$(VENV)/.dev: $(VENV)/.run
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	@touch $@
