VENV := .venv/installed
DEV := .venv/bin/python -m hack.dev
# Tests start Python hundreds of times, and each start would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-unit test-real lint up down generate bench release

help:
	@echo 'make demo       run an agent on an example task; MODEL_URL, MODEL_NAME and MODEL_KEY pick a real model'
	@echo 'make test       lint, types, unit tests and cluster tests'
	@echo 'make test-unit  the tests that need no cluster, and nothing but .venv; PART=controller runs that folder'
	@echo 'make test-real  tests against large real parts, one at a time; PART=gvisor runs tests/real/test_gvisor.py'
	@echo 'make lint       lint, types and import layers alone'
	@echo 'make up         start the development cluster and install the chart'
	@echo 'make down       stop it'
	@echo 'make generate   rewrite the files that are derived from the code'
	@echo 'make release    push every image and the chart to REGISTRY=HOST/PATH, and leave the wheel in dist/'
	@echo 'make bench      measure speed on the development cluster'

demo test lint up down: $(VENV)
	@$(DEV) $@

test-unit test-real: $(VENV)
	@$(DEV) $@ $(PART)

generate: $(VENV)
	$(DEV).generate
	.venv/bin/python hack/docgen.py

release: $(VENV)
	@$(DEV) release '$(REGISTRY)' $(if $(filter undefined,$(origin TOOLCHAINS)),,--toolchains $(TOOLCHAINS)) --out '$(or $(OUT),dist)'

bench: up
	. .dev/env && python -m tests.perf $(BENCH)

$(VENV): pyproject.toml constraints.txt
	@hack/venv
	@touch $@
