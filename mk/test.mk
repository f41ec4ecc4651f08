# make test [TESTS="pytest arguments"]   see t/README.md
# make units                             only builds the tests' C programs
# make old-release                       only builds 0.1.0, for upgrade tests
# make packages                          only installs what `make test` needs

# Debian's, which sees Debian's modules; the one on PATH may be another.
PYTHON ?= /usr/bin/python3
JOBS   ?= $(shell nproc)
SUBMAKE = $(MAKE) -s --no-print-directory -j$(JOBS)

UNITS := $(patsubst t/%.c,$(BUILD)/%,$(wildcard t/unit/test_*.c))

OLD_COMMIT := e59b96d541584025360561dbed83b7a9ed65d413
OLD_TREE   := build/0.1.0

.PHONY: test units old-release packages

# Tests mostly wait for servers, so there are more workers than cores.
test: packages
	@echo "Building, plain and with sanitizers"
	@$(SUBMAKE) SANITIZE= all $(if $(HOOKWELL_TEST_PLAIN),units)
	@$(SUBMAKE) SANITIZE=1 all units
	@$(SUBMAKE) old-release
	@$(PYTHON) -m pytest -q -n $$(($(JOBS) < 4 ? 2 * $(JOBS) : 8)) $(TESTS)

packages:
	@mk/packages.sh test

units: $(UNITS)

$(UNITS): $(BUILD)/%: $(BUILD)/obj/t/%.c.o $(BUILD)/libhookwell.a
	@mkdir -p $(@D)
	$(CC) $(HW_CFLAGS) $(LDFLAGS) -o $@ $^ $(HW_LIBS) -lcmocka

# A source tarball has no history, and the tests that need 0.1.0 skip there.
old-release:
	@if [ -z "$(HOOKWELL_TEST_RELEASE)" ] && \
	    git cat-file -e $(OLD_COMMIT) 2> /dev/null; then \
	    $(MAKE) -s --no-print-directory $(OLD_TREE)/build/hookwell; fi

$(OLD_TREE)/build/hookwell:
	rm -rf $(OLD_TREE) && mkdir -p $(OLD_TREE)
	git archive $(OLD_COMMIT) | tar -x -C $(OLD_TREE)
	$(MAKE) -C $(OLD_TREE) SANITIZE= drainer

-include $(wildcard $(BUILD)/obj/t/*/*.d)
