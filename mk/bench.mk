# make bench [ONLY="accept shape.tls" | ONLY=all] [ROUNDS=3] [SIZE=1]
#            [CHART=build/bench.svg]
# t/bench/scenarios.py has the names. Run nothing else meanwhile.

.PHONY: bench bench-tools

bench:
	@mk/packages.sh bench
	@$(SUBMAKE) all bench-tools
	@$(RUN) bench $(ONLY) $(if $(ROUNDS),--rounds $(ROUNDS)) \
	    $(if $(SIZE),--size $(SIZE)) $(if $(CHART),--chart $(CHART))

bench-tools: $(BUILD)/bench/load $(BUILD)/bench/slow-fsync.so \
             t/bench/node_modules

BENCH_CC = $(CC) -D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror

$(BUILD)/bench/load: t/bench/load.c
	@mkdir -p $(@D)
	$(BENCH_CC) -o $@ $< -lcrypto

$(BUILD)/bench/slow-fsync.so: t/bench/slow-fsync.c
	@mkdir -p $(@D)
	$(BENCH_CC) -shared -fPIC -o $@ $<

t/bench/node_modules: t/bench/package.json
	cd t/bench && npm install --no-package-lock --no-audit --no-fund
	@touch $@
