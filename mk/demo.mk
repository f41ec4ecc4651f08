# make demo   shows an outage being survived, on private servers
# make dev    leaves the same servers running, to try things on

# Runs a Python package of t/ on what `make` built.
RUN = HOOKWELL_TEST_BUILD=$(abspath $(BUILD)) PYTHONPATH=t $(PYTHON) -m

.PHONY: demo dev runnable

demo dev: runnable
	@$(RUN) demo.$(if $(filter dev,$@),dev,tour)

runnable:
	@mk/packages.sh demo
	@echo "Building"
	@$(SUBMAKE) all
