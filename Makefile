ENV := $(CURDIR)/.conda
INSTALLED := $(ENV)/.installed
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
export PATH := $(ENV)/bin:$(PATH)

# With more ranks than cores, MPICH has to give up the core while it waits.
POLITE := MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=100
PARALLEL_TESTS := $(ENV)/bin/python -m pytest -q -m parallel -p no:cacheprovider

.PHONY: demo test benchmark environment

demo: $(INSTALLED)
	$(ENV)/bin/mpiexec -n 2 $(ENV)/bin/fem-ml plate run softening -o results/softening

test: $(INSTALLED)
	$(ENV)/bin/ruff check .
	$(ENV)/bin/ruff format --check .
	$(ENV)/bin/mypy
	OMP_NUM_THREADS=1 $(ENV)/bin/python -m pytest -q -n 2 --dist worksteal
	MPIEXEC_TIMEOUT=400 $(ENV)/bin/mpiexec -n 2 $(PARALLEL_TESTS)
	MPIEXEC_TIMEOUT=400 $(POLITE) $(ENV)/bin/mpiexec -n 3 $(PARALLEL_TESTS)

benchmark: $(INSTALLED)
	$(ENV)/bin/python -m pip install --quiet --no-deps 'dolfinx-external-operator==0.11.*'
	$(ENV)/bin/python benchmarks/bridge.py

environment: $(INSTALLED)

$(ENV)/.created: environment.yml
	$(if $(CONDA),,$(error fem-ml needs micromamba, mamba or conda on PATH: see https://mamba.readthedocs.io for micromamba))
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true $(CONDA) env $(if $(wildcard $(ENV)/conda-meta),update,create) --quiet --prefix $(ENV) --file environment.yml
	touch $@

$(INSTALLED): $(ENV)/.created pyproject.toml
	$(ENV)/bin/python -m pip install --quiet --no-deps --no-build-isolation --root-user-action ignore --editable .
	touch $@
