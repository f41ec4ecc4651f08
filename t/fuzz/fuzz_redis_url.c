#include <assert.h>
#include <stdint.h>

#include "common/redis_url.h"
#include "common/slots.h"
#include "drainer/base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct hw_redis_address from = { "here", 1 };
    struct hw_str text = hw_str((const char *) data, size);
    struct arena arena = { 0 };
    struct hw_pool pool = arena_pool(&arena);
    struct hw_redirect redirect;
    struct hw_redis_url url;
    struct hw_redis_url named;

    /* What logs show names the same servers, and has no password. */
    if (hw_redis_url_parse(text, &pool, &url) == NULL
        && hw_str_trim(hw_cstr(url.name)).len == strlen(url.name)) {
        assert(hw_redis_url_parse(hw_cstr(url.name), &pool, &named) == NULL);
        assert(named.login.password == NULL);
        assert(named.seed_count == url.seed_count);
        assert(hw_redis_address_equal(named.seeds, url.seeds));
    }
    if (hw_redirect_parse(text, &from, &redirect)) {
        assert(redirect.slot < HW_SLOTS && redirect.to.port != 0);
    }
    assert(hw_slot(text) < HW_SLOTS);
    arena_free(&arena);
    return 0;
}
