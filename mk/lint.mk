# make lint [FILES="a.c b.py"]     every linter, on everything or on FILES
# make format [FILES="a.c a.h"]    rewrites C in the project's format

FILES = $(patsubst ./%,%,$(shell find . \
            \( -name .git -o -name build -o -name node_modules \
               -o -name __pycache__ \) -prune -o -type f -print))

LINT_C     = $(filter %.c %.h,$(FILES))
LINT_SHELL = $(shell grep -lE '^#!.*[/ ](ba)?sh$$' /dev/null \
                 $(filter-out %.c %.h %.py %.md,$(FILES)))
NGINX_INCS = $(addprefix -isystem ,$(NGINX_BUILD) \
                 $(addprefix $(NGINX_BUILD)/tree/src/, \
                     core event event/modules event/quic os/unix \
                     http http/modules http/v2 http/v3))

# $(call on,FILES,COMMAND) does nothing when there are no files.
on = $(if $(strip $(1)),$(2) $(1))

.PHONY: lint format lint-format lint-python lint-shell

lint:
	@mk/packages.sh lint
	@$(SUBMAKE) -k -O lint-format lint-python lint-shell \
	    $(addprefix tidy/,$(filter %.c,$(FILES)))
	@echo "lint: clean"

format:
	@$(call on,$(LINT_C),clang-format -i)

lint-format:
	@$(call on,$(LINT_C),clang-format --dry-run --Werror)

lint-python:
	@$(call on,$(filter %.py,$(FILES)),$(PYTHON) -m flake8)

# nginx's configure sources `config`, and shares its variables with it.
lint-shell:
	@$(call on,$(LINT_SHELL),shellcheck)
	@$(call on,$(filter config,$(FILES)),shellcheck -s sh \
	    -e SC1091 -e SC2034 -e SC2154)

# Without carets, clang does not count the warnings that it left out.
TIDY = clang-tidy --quiet $(1) -- $(HW_CPPFLAGS) -std=gnu11 \
       -fno-caret-diagnostics

tidy/ngx_module/%: $(NGINX_BUILD)/Makefile
	@$(call TIDY,ngx_module/$*) $(NGINX_INCS)

tidy/%: FORCE
	@$(call TIDY,$*)
