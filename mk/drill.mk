# make drill [FAULTS=60] [EVENTS=30000] [SEED=n] [ONLY="kill-redis ..."]
#            [QUEUES="plain keyed ..."] [SANITIZE=1]
# Breaks everything under load, then accounts for every event.

.PHONY: drill

drill: runnable
	@$(RUN) drill $(if $(FAULTS),--faults $(FAULTS)) \
	    $(if $(EVENTS),--events $(EVENTS)) $(if $(SEED),--seed $(SEED)) \
	    $(if $(ONLY),--only $(ONLY)) $(if $(QUEUES),--queues $(QUEUES))
