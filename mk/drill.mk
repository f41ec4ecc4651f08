# make drill [FAULTS=60] [EVENTS=30000] [SEED=n] [ONLY="kill-redis ..."]
#            [SKIP="failover ..."] [QUEUES="plain keyed ..."]
#            [BAD="apply.rejected ..."] [BOUND=20] [SANITIZE=1]
# Breaks everything under load, then accounts for every event.

.PHONY: drill

drill: runnable
	@$(RUN) drill $(if $(FAULTS),--faults $(FAULTS)) \
	    $(if $(EVENTS),--events $(EVENTS)) $(if $(SEED),--seed $(SEED)) \
	    $(if $(ONLY),--only $(ONLY)) $(if $(SKIP),--skip $(SKIP)) \
	    $(if $(QUEUES),--queues $(QUEUES)) $(if $(BAD),--bad $(BAD)) \
	    $(if $(BOUND),--bound $(BOUND))

# A build with a planted fault, for the test that the drill can fail.
units: $(BUILD)/early-ack/hookwell

$(BUILD)/early-ack/hookwell: $(MAIN) $(BUILD)/obj/t/drill/early_ack.c.o \
                             $(BUILD)/libhookwell.a
	@mkdir -p $(@D)
	@ln -sf ../$(notdir $(MODULE)) $(@D)
	$(CC) $(HW_CFLAGS) $(LDFLAGS) -Wl,--wrap=batch_store -o $@ $^ $(HW_LIBS)
