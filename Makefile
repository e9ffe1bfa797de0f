# make deps      the libraries that gdbinit.py and lldb_init.py need; it also compiles the plugin
# make demo      show `bt` without and with the plugin on a crash in C# and C, and `mixbt why` on a deadlock
# make test      run the tests; pass options to pytest with ARGS="-k clr", or ARGS="-m quick" for under a minute
# make test-all  the same, with every release and the long campaigns
# make lint      style, types, layering and import cycles
# make bench     run the benchmarks; choose some with ARGS="clr native"
# make damage    read about 20,000 damaged cores, some under GDB and LLDB; ARGS="--total-seconds 300 --debugged 1"
# make fuzz      fuzz each parser; ARGS="--seconds 600 clr-pdb", or ARGS="--total-seconds 300" for all
#
# Each target first fetches whatever it needs and does not find.

BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: deps demo tools test test-all lint bench damage fuzz

# A debugger may be unable to save bytecode, and would then compile the plugin at every start.
# Each may have a Python of its own, and either may be missing.
COMPILE := import compileall; _ = [compileall.compile_dir(folder, quiet=2) for folder in ('plugin', '.deps')]

deps: .deps
	$(BIN)/python -c "$(COMPILE)"
	gdb -nx -batch -ex "python $(COMPILE)" >/dev/null 2>&1 || true
	lldb --no-lldbinit --batch -o "script $(COMPILE)" >/dev/null 2>&1 || true

demo: .deps .venv/.setup
	$(BIN)/python scripts/install_tools.py compiler gdb dotnet10
	$(BIN)/python test_programs/demo/demo.py

tools: .deps .venv/.dev
	$(BIN)/python scripts/install_tools.py

# The quick tests need no runtime and no debugger. The few that need another tool skip without it.
test: .deps .venv/.dev
	$(BIN)/python scripts/install_tools.py $(if $(findstring -m quick,$(ARGS)),compiler llvm utilities)
	$(BIN)/python -m pytest -n 2 $(ARGS)

test-all: .deps .venv/.dev
	$(BIN)/python scripts/install_tools.py --all
	$(BIN)/python -m pytest -n 2 --exhaustive $(ARGS)

bench: tools
	$(PIP_INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

damage: tools
	$(BIN)/python -m benchmarks.damage $(ARGS)

fuzz: tools
	$(PIP_INSTALL) --editable '.[fuzz]'
	$(BIN)/python -m fuzz $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python scripts/check_import_cycles.py

# Each step below leaves its mark last, so an interrupted one is run again.
.venv/.created:
	python3 -c 'import ensurepip' 2>/dev/null || scripts/apt-install --update python3-venv ca-certificates
	python3 -m venv .venv
	touch $@

.venv/.setup: pyproject.toml .venv/.created
	$(PIP_INSTALL) --editable '.[setup]'
	touch $@

.venv/.dev: pyproject.toml .venv/.created
	$(PIP_INSTALL) --editable '.[setup,dev]'
	touch $@ .venv/.setup

# One folder serves every debugger, and pyelftools 0.33 no longer runs on the Python 3.9 of some.
.deps: pyproject.toml | .venv/.created
	rm -rf $@.partial
	$(PIP_INSTALL) --target $@.partial 'pyelftools<0.33' construct pyderust zstandard
	rm -rf $@
	mv $@.partial $@
