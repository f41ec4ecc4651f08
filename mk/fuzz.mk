# make fuzz [FUZZ_SECONDS=10]   each target in t/fuzz/, under ASan and UBSan

FUZZ_SECONDS ?= 10
FUZZ_BUILD   := build/fuzz
FUZZ_FLAGS   := -O1 -g -fsanitize=fuzzer-no-link,address,undefined \
                -fno-sanitize-recover=all
FUZZERS      := $(patsubst t/fuzz/%.c,%,$(wildcard t/fuzz/fuzz_*.c))

.PHONY: fuzz

fuzz:
	@mk/packages.sh fuzz
	@$(SUBMAKE) CC=clang BUILD=$(FUZZ_BUILD) CFLAGS="$(FUZZ_FLAGS)" \
	    $(addprefix $(FUZZ_BUILD)/,$(FUZZERS))
	@cd $(FUZZ_BUILD) && for name in $(FUZZERS); do \
	    mkdir -p $$name.corpus; \
	    ./$$name -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
	        -dict=$(CURDIR)/t/fuzz/words.dict $$name.corpus 2> $$name.log \
	        || { tail -60 $$name.log; exit 1; }; \
	    echo "$$name: $$(tail -1 $$name.log)"; \
	done

$(addprefix $(FUZZ_BUILD)/,$(FUZZERS)): $(FUZZ_BUILD)/%: \
        $(FUZZ_BUILD)/obj/t/fuzz/%.c.o $(FUZZ_BUILD)/libhookwell.a
	$(CC) $(HW_CFLAGS) -fsanitize=fuzzer -o $@ $^ $(HW_LIBS)
