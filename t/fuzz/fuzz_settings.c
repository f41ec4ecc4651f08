/* The input is both a settings file and a cron expression. */

#include <assert.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drainer/config/sections.h"
#include "drainer/jobs/cron.h"

#define ZONE "Australia/Lord_Howe"

static void as_cron(const char *text)
{
    const int64_t clocks_change_ms = 1806764400000;
    struct cron cron;
    struct error err;

    if (cron_parse(text, &cron, &err) == 0) {
        int64_t next = cron_next(&cron, ZONE, clocks_change_ms);
        int64_t last = cron_last(&cron, ZONE, clocks_change_ms);

        assert(last <= clocks_change_ms && clocks_change_ms < next);
        assert(cron_next(&cron, ZONE, last) == next);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = { 0 };
    struct sections sections;
    struct error err;
    int fd = memfd_create("settings", 0);
    ssize_t written = write(fd, data, size);

    assert(written == (ssize_t) size);
    if (sections_read(arena_printf(&arena, "/proc/self/fd/%d", fd), &arena,
                      &sections, &err)
        != 0) {
        assert(err.hint[0] != '\0');
    }
    close(fd);
    as_cron(arena_string(&arena, hw_str((const char *) data, size)));
    arena_free(&arena);
    return 0;
}
