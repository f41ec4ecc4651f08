# make            the module and the drainer, in build/
# make SANITIZE=1 the same under ASan and UBSan, in build/sanitize/
# The other targets live in mk/.

NGINX_SRC ?= /usr/share/nginx/src
CFLAGS    ?= -O2 -g

ifdef SANITIZE
BUILD      := build/sanitize
SANITIZERS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all \
              -fno-omit-frame-pointer
else
BUILD      := build
endif

MODULE  := $(BUILD)/ngx_http_hookwell_module.so
DRAINER := $(BUILD)/hookwell

LIBRARIES   := libpq hiredis jansson openssl libcurl libmicrohttpd inih
HW_CPPFLAGS  = -I. -D_GNU_SOURCE \
               $(patsubst -I%,-isystem %,$(shell pkg-config --cflags libpq))
HW_CFLAGS    = -std=gnu11 -pthread -Wall -Wextra -Werror -Wshadow \
               $(CFLAGS) $(SANITIZERS)
HW_LIBS      = $(shell pkg-config --libs $(LIBRARIES)) -lm

files = $(sort $(shell find $(1) -name '$(2)'))

COMMON_SRCS  := $(call files,common,*.c)
DRAINER_SRCS := $(call files,drainer,*.c)
MODULE_SRCS  := $(call files,ngx_module,*.c) $(COMMON_SRCS)
MODULE_HDRS  := $(call files,ngx_module common,*.h)
EMBEDDED     := $(call files,drainer,*.sql) $(call files,drainer,*.lua)

OBJS := $(patsubst %,$(BUILD)/obj/%.o,$(COMMON_SRCS) $(DRAINER_SRCS) $(EMBEDDED))
MAIN := $(BUILD)/obj/drainer/main.c.o

.PHONY: all module drainer clean FORCE
all: module drainer
module: $(MODULE)
drainer: $(DRAINER)

clean:
	rm -rf build

# The drainer. Everything but main() is also a library for the unit tests.

$(DRAINER): $(MAIN) $(BUILD)/libhookwell.a
	$(CC) $(HW_CFLAGS) $(LDFLAGS) -o $@ $^ $(HW_LIBS)

$(BUILD)/libhookwell.a: $(filter-out $(MAIN),$(OBJS))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/obj/%.c.o: %.c
	@mkdir -p $(@D)
	$(CC) $(HW_CPPFLAGS) $(CPPFLAGS) $(HW_CFLAGS) -MMD -MP -c -o $@ $<

# drainer/stream/ack.lua becomes the string stream_ack_lua.
$(patsubst %,$(BUILD)/obj/%.o,$(EMBEDDED)): $(BUILD)/obj/drainer/%.o: drainer/%
	@mkdir -p $(@D)
	@{ echo 'const char $(subst .,_,$(subst /,_,$*))[] = {'; \
	   od -An -v -td1 $< | sed 's/[0-9][0-9]*/&,/g'; echo '0 };'; } \
	   | $(CC) $(CFLAGS) -x c -c -o $@ -

-include $(OBJS:.o=.d)

# The module, built by nginx's own scripts, which leave NGINX_SRC untouched.

# A release has configure at the top, and a git checkout has it in auto/.
NGINX_CONFIGURE = $(firstword $(wildcard $(NGINX_SRC)/configure \
                                         $(NGINX_SRC)/auto/configure))
NGINX_BUILD := $(abspath $(BUILD)/nginx)
NGINX_FEATURES = --with-compat --with-http_ssl_module
NGINX_FLAGS  = $(NGINX_FEATURES) \
               --builddir=$(NGINX_BUILD) --add-dynamic-module=$(CURDIR) \
               --with-cc="$(CC)" \
               --with-cc-opt="-Wextra $(CPPFLAGS) $(CFLAGS) $(SANITIZERS)" \
               --with-ld-opt="$(LDFLAGS) $(SANITIZERS)"

$(MODULE): $(NGINX_BUILD)/Makefile $(MODULE_SRCS) $(MODULE_HDRS)
	$(MAKE) -s -C $(NGINX_BUILD)/tree -f $< modules
	cp $(NGINX_BUILD)/$(@F) $@.new && mv $@.new $@

$(NGINX_BUILD)/Makefile: config $(BUILD)/nginx.inputs
	@test -x "$(NGINX_CONFIGURE)" || { \
	    echo "no nginx source in $(NGINX_SRC):" \
	         "install nginx-dev, or set NGINX_SRC=dir" >&2; exit 1; }
	@rm -rf $(NGINX_BUILD) && mkdir -p $(NGINX_BUILD)/tree
	@cp -R $(NGINX_CONFIGURE) $(NGINX_SRC)/auto $(NGINX_SRC)/src \
	    $(NGINX_BUILD)/tree
	cd $(NGINX_BUILD)/tree && ./configure $(NGINX_FLAGS) > ../configure.log \
	    || { tail ../configure.log; rm -f $@; exit 1; }

# Changes only when configure must run again.
$(BUILD)/nginx.inputs: FORCE
	@mkdir -p $(@D)
	@{ echo $(NGINX_SRC) $(NGINX_FLAGS) $(MODULE_SRCS) $(MODULE_HDRS); \
	   grep -s 'define NGINX_VERSION' $(NGINX_SRC)/src/core/nginx.h; \
	   true; } > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

-include $(wildcard mk/*.mk)
