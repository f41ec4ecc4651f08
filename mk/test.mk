# make test [TESTS="pytest arguments"]   see t/README.md
# make units                             only builds the tests' C programs
# make packages                          only installs what `make test` needs

# Debian's, which sees Debian's modules; the one on PATH may be another.
PYTHON ?= /usr/bin/python3
JOBS   ?= $(shell nproc)
SUBMAKE = $(MAKE) -s --no-print-directory -j$(JOBS)

UNITS := $(patsubst t/%.c,$(BUILD)/%,$(wildcard t/unit/test_*.c))

.PHONY: test units packages

# Tests mostly wait for servers, so there are more workers than cores.
test: packages
	@echo "Building, plain and with sanitizers"
	@$(SUBMAKE) SANITIZE= all $(if $(HOOKWELL_TEST_PLAIN),units)
	@$(SUBMAKE) SANITIZE=1 all units
	@$(PYTHON) -m pytest -q -n $$(($(JOBS) < 4 ? 2 * $(JOBS) : 8)) $(TESTS)

packages:
	@mk/packages.sh test

units: $(UNITS)

$(UNITS): $(BUILD)/%: $(BUILD)/obj/t/%.c.o $(BUILD)/libhookwell.a
	@mkdir -p $(@D)
	$(CC) $(HW_CFLAGS) $(LDFLAGS) -o $@ $^ $(HW_LIBS) -lcmocka

-include $(wildcard $(BUILD)/obj/t/*/*.d)
