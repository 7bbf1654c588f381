PYTHON ?= python3
PYTEST_ARGS ?=
LISTEN ?= 127.0.0.1:8080
# Most tests wait on a real service, so more of them than cores can run at once.
JOBS ?= 4
BENCHMARKS ?= diagnose dump collect collector waits stream heartbeat neighbour sizing explain whatif detection memory notify awkward simulation web
NEWEST_KUBERNETES = 1.37.3
# The oldest and the newest that docs/getting-started.md claims.
PYTHONS ?= 3.11 3.15
# The tests start schedwatch hundreds of times, and compiling it anew doubles the cost of each start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo quick test test-pythons test-image test-newest test-addons test-autoscaler test-explain test-whatif lint stack chaos soak schema bench bench-against

help:
	@echo "make demo    replay recorded incidents onto the live page (needs only Python 3.11+)"
	@echo "make quick   run the tests that need no real service"
	@echo "make test    run every test, installing the real services that they use"
	@echo "make test-pythons run the quick tests on each of Python $(PYTHONS)"
	@echo "make test-image   build the image with buildah, and run the chart's containers from it (needs root)"
	@echo "make test-newest  run the live tests on Kubernetes $(NEWEST_KUBERNETES), built from source"
	@echo "make test-explain hold explain against the real scheduler and controllers, on 1,200 random cases"
	@echo "make test-whatif  predict 800 changes on 200 random clusters, and carry each out"
	@echo "make test-addons  run the real Karpenter and Kueue, built from source, against watch"
	@echo "make test-autoscaler CLUSTER_AUTOSCALER=PATH  run that cluster-autoscaler program against watch"
	@echo "make lint    check style, types and the direction of imports"
	@echo "make stack   replay the examples through the whole pipeline on loopback, until Ctrl-C"
	@echo "make chaos   inject 1,000 faults into a running stream, upgrade it, and fuzz it"
	@echo "make soak    an ordinary day and then each fault, on a real cluster (30 minutes)"
	@echo "make schema  write the JSON Schema and the stored format from the declarations"
	@echo "make bench   run the benchmarks"
	@echo "make bench-against REVISION=...  compare short forms of them with another revision's"

demo: .venv-demo/.installed
	.venv-demo/bin/schedwatch demo examples --listen $(LISTEN)

QUICK = -m pytest --numprocesses $(JOBS) --dist worksteal --quiet -m 'not (kafka or kubernetes or browser or slow)'

quick: .venv/.installed
	.venv/bin/python $(QUICK) $(PYTEST_ARGS)

test-pythons: $(PYTHONS:%=build/python-%/.installed)
	status=0; for version in $(PYTHONS); do \
		echo "== Python $$version"; build/python-$$version/bin/python $(QUICK) $(PYTEST_ARGS) || status=1; \
	done; exit $$status

test-image: .venv/.installed
	IMAGE=1 .venv/bin/python -m pytest tests/system/deploy/test_container.py $(PYTEST_ARGS)

test: .venv/.installed
	.venv/bin/python -m tests.services install
	.venv/bin/python -m pytest --numprocesses $(JOBS) --dist loadfile $(PYTEST_ARGS)

test-explain: .venv/.installed
	TEST_KUBERNETES_VERSION=$(NEWEST_KUBERNETES) TEST_RANDOM_CLUSTERS=1000 TEST_STUCK_WORKLOADS=200 TEST_AT_ONCE=10 \
		.venv/bin/python -m pytest -s tests/placement/test_differential.py tests/placement/test_rollouts.py

test-whatif: .venv/.installed
	TEST_RANDOM_SITES=200 TEST_FIRST_SEED=2000 TEST_AT_ONCE=28 .venv/bin/python -m pytest -s tests/placement/test_whatif_for_real.py

test-newest:
	TEST_KUBERNETES_VERSION=$(NEWEST_KUBERNETES) $(MAKE) test PYTEST_ARGS="-m kubernetes $(PYTEST_ARGS)"

test-addons: .venv/.installed
	ADDONS=1 .venv/bin/python -m pytest tests/system/causes/test_addons.py $(PYTEST_ARGS)

test-autoscaler: .venv/.installed
	@test -f "$(CLUSTER_AUTOSCALER)" -a -x "$(CLUSTER_AUTOSCALER)" || { \
		echo "cluster-autoscaler 1.34.5 is needed: build it from its repository, and give CLUSTER_AUTOSCALER=PATH" >&2; \
		exit 1; }
	CLUSTER_AUTOSCALER="$(CLUSTER_AUTOSCALER)" .venv/bin/python -m pytest tests/system/causes/test_autoscaler.py $(PYTEST_ARGS)

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

stack: .venv/.installed
	@.venv/bin/python -m tests.services stack

chaos: .venv/.installed
	CHAOS=long .venv/bin/python -m pytest -s tests/system/chaos

soak: .venv/.installed
	.venv/bin/python -m tests.services install
	SOAK=long .venv/bin/python -m pytest -s tests/system/on_call/test_soak.py

schema: .venv/.installed
	.venv/bin/python -m tests.kinds.json_schema > docs/diagnosis.schema.json
	.venv/bin/python -m tests.stored.listing > pipeline/stored/format.txt

bench bench-against: export TEST_GO_OPTIMISED = 1

bench: .venv/.installed
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev,bench]'
	for name in $(BENCHMARKS); do echo "== $$name"; .venv/bin/python -m benchmarks.$$name || exit; done

bench-against: .venv/.installed
	.venv/bin/python -m benchmarks.against $(or $(REVISION),$(error give REVISION=...)) $(BENCHMARKS)

.venv/.installed: EXTRAS = [dev]
.venv/.installed .venv-demo/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.$(EXTRAS)'
	@touch $@

build/python-%/.installed: pyproject.toml constraints.txt
	test -x $(@D)/bin/pip || micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels -c conda-forge python=$* pip
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --root-user-action=ignore -c constraints.txt -e '.[dev]'
	@touch $@
