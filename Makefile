# Sets up .venv, and leaves the rest to the invoke tasks.

PYTHON ?= python3
VENV := .venv/.installed

.PHONY: test test.pg_permissions check bench

test test.pg_permissions: $(VENV)
	@.venv/bin/pgrig test $(if $(IMPL),--impl "$(IMPL)") $(ARGS)

bench: $(VENV)
	@.venv/bin/pgrig bench $(if $(IMPL),--impl "$(IMPL)") $(ARGS)

check: $(VENV)
	@.venv/bin/invoke check

$(VENV): pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@
