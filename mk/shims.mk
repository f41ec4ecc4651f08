# Libraries that tests and the benchmark load with LD_PRELOAD.

SHIMS := $(patsubst t/%.c,$(BUILD)/%.so,$(wildcard t/shims/*.c))

units bench-tools: $(SHIMS)

$(SHIMS): $(BUILD)/%.so: t/%.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror -shared -fPIC -o $@ $< -ldl
