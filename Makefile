PYTHON ?= python3
PYTEST_ARGS ?=

.PHONY: help demo test lint stack

help:
	@echo "make demo    diagnose a recorded incident (needs only Python 3.11+)"
	@echo "make test    run every test, installing the real services that they use"
	@echo "make lint    check style, types and the direction of imports"
	@echo "make stack   run Kafka, Alertmanager and Jaeger on loopback until Ctrl-C"

demo: .venv-demo/.installed
	.venv-demo/bin/schedwatch diagnose examples/apiserver-outage

test: .venv/.installed
	.venv/bin/python -m tests.services install
	.venv/bin/python -m pytest $(PYTEST_ARGS)

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

stack: .venv/.installed
	@.venv/bin/python -m tests.services stack

.venv/.installed: EXTRAS = [dev]
.venv/.installed .venv-demo/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.$(EXTRAS)'
	@touch $@
