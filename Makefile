# `make demo` and `make test` need only the Python in .python-version; each installs what it needs into .venv.

VENV ?= .venv
BIN := $(VENV)/bin
VERSION := $(shell cat .python-version)
CANDIDATES := python$(VERSION) python3 python \
	"$$(PYENV_VERSION=$(VERSION) pyenv which python 2>/dev/null)" "$$(uv python find --system $(VERSION) 2>/dev/null)"
VENV_PIP := $(BIN)/pip$(VERSION)
INSTALLED := $(VENV)/.installed-$(VERSION)
INSTALLED_DEV := $(INSTALLED)-dev
INSTALL := $(BIN)/python -m pip install --quiet --editable

.PHONY: demo test lint

demo: $(INSTALLED)
	$(BIN)/digitlens read examples/demo/weather-log.jpg --annotate build/demo
	@echo "The annotated image is build/demo/weather-log.jpg.annotated.png"

# OpenMP threads that spin while they wait would starve the other test processes.
test: $(INSTALLED_DEV)
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Tries PYTHON if it is set, and otherwise PATH, pyenv and uv.
$(VENV_PIP):
	@is_supported() { [ "$$("$$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = $(VERSION) ]; }; \
	if [ -e $(BIN)/python ] && ! is_supported $(BIN)/python; then \
	    echo "$(VENV) is not a Python $(VERSION) environment: delete it and run make again." >&2; exit 1; \
	fi; \
	for python in $(or $(PYTHON),$(CANDIDATES)); do \
	    if is_supported "$$python"; then exec "$$python" -m venv $(VENV); fi; \
	done; \
	echo "Python $(VERSION) was not found: run 'uv python install $(VERSION)' or 'pyenv install $(VERSION)', or set PYTHON to its path." >&2; \
	exit 1

$(INSTALLED): pyproject.toml | $(VENV_PIP)
	@echo "Installing digitlens into $(VENV) ..."
	$(INSTALL) .
	$(BIN)/python -m compileall -q src
	@touch $@

$(INSTALLED_DEV): pyproject.toml | $(VENV_PIP)
	@echo "Installing digitlens, its extras and the test tools into $(VENV) ..."
	$(INSTALL) '.[dev]'
	$(BIN)/python -m compileall -q src
	@touch $@ $(INSTALLED)
