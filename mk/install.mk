# make install [PREFIX=/usr/local] [DESTDIR=dir] [MODULEDIR=dir]
#              or install-drainer, install-module; make uninstall
# make module-for NGINX_SRC=dir [NGINX_BIN=program]   for an nginx already built
# make deb                                        packages, in build/

PREFIX    ?= /usr/local
BINDIR    ?= $(PREFIX)/bin
DATADIR   ?= $(PREFIX)/share
MODULEDIR ?= $(PREFIX)/lib/nginx/modules
UNITDIR   ?= $(PREFIX)/lib/systemd/system
NGINX_BIN ?= nginx

DOCS_TO       = $(DESTDIR)$(DATADIR)/doc/hookwell
MAN_TO        = $(DESTDIR)$(DATADIR)/man/man1/hookwell.1
COMPLETION_TO = $(DESTDIR)$(DATADIR)/bash-completion/completions/hookwell
UNIT_TO       = $(DESTDIR)$(UNITDIR)/hookwell@.service
DRAINER_TO    = $(DESTDIR)$(BINDIR)/hookwell
MODULE_TO     = $(DESTDIR)$(MODULEDIR)/$(notdir $(MODULE))

.PHONY: install install-drainer install-module uninstall module-for deb

install: install-drainer install-module

# `install` makes a new file. Writing into the old one would crash the nginx
# that has it mapped.
install-module: $(MODULE)
	install -D -m 644 $< "$(MODULE_TO)"

# docs/ and conf/ stay side by side, for the links between them.
install-drainer: $(DRAINER) $(BUILD)/hookwell.1 $(BUILD)/hookwell.bash
	install -D -m 755 $(DRAINER) "$(DRAINER_TO)"
	install -D -m 644 $(BUILD)/hookwell.1 "$(MAN_TO)"
	install -D -m 644 $(BUILD)/hookwell.bash "$(COMPLETION_TO)"
	sed 's|/usr/bin/hookwell|$(BINDIR)/hookwell|' conf/hookwell@.service \
	    | install -D -m 644 /dev/stdin "$(UNIT_TO)"
	find docs conf -type f -exec install -D -m 644 {} "$(DOCS_TO)/{}" \;

uninstall:
	rm -f "$(DRAINER_TO)" "$(MODULE_TO)" "$(MAN_TO)" "$(COMPLETION_TO)" \
	    "$(UNIT_TO)"
	rm -rf "$(DOCS_TO)"

# The man page and the completion are made from --help, so they cannot drift.

$(BUILD)/hookwell.help: $(DRAINER) mk/help/dump.sh
	mk/help/dump.sh $< > $@.new && mv $@.new $@

$(BUILD)/hookwell.1: $(BUILD)/hookwell.help mk/help/man.awk CHANGELOG.md
	awk -v date=$$(date -ur CHANGELOG.md +%F) -f mk/help/man.awk $< > $@

$(BUILD)/hookwell.bash: $(BUILD)/hookwell.help mk/help/completion.awk \
                        mk/help/completion.bash
	awk -f mk/help/completion.awk $< | cat mk/help/completion.bash - > $@

module-for:
	@MAKE="$(MAKE)" mk/module-for.sh "$(NGINX_SRC)" "$(NGINX_BIN)"

# In a copy, because dpkg-buildpackage cleans its tree and writes beside it.
deb:
	@mk/packages.sh deb
	rm -rf build/deb build/*.deb && mkdir -p build/deb/hookwell
	cp -Rp Makefile config CHANGELOG.md common conf debian docs drainer mk \
	    ngx_module build/deb/hookwell
	cd build/deb/hookwell && env -u MAKEFLAGS -u MAKELEVEL \
	    dpkg-buildpackage --build=binary --no-sign
	cp build/deb/*hookwell_*.deb build/
	@ls build/*.deb
