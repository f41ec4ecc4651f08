/* Reads a file of secrets, or a password, while the configuration loads. */

#include "ngx_module/ngx_hookwell_glue.h"

#include "common/secrets.h"


#define NGX_HOOKWELL_SECRET_FILE_MAX (1024 * 1024)


static bool
ngx_hookwell_read_all(ngx_conf_t *cf, ngx_fd_t fd, struct hw_str *text,
                      struct hw_error *err)
{
    char           buf[4096];
    ssize_t        n;
    struct hw_pool pool = ngx_hookwell_pool(cf->pool);
    struct hw_text all = { .pool = &pool };

    while ((n = ngx_read_fd(fd, buf, sizeof(buf))) > 0) {
        hw_text_add(&all, hw_str(buf, n));

        if (all.len > NGX_HOOKWELL_SECRET_FILE_MAX) {
            return hw_fail(err, "it is over 1 MB, so it is not one of secrets");
        }
    }

    if (n == -1) {
        return hw_fail(err, "%s", strerror(ngx_errno));
    }

    *text = hw_text_str(&all);

    return text->data != NULL || hw_fail(err, HW_OUT_OF_MEMORY);
}


bool
ngx_hookwell_secret_file(ngx_conf_t *cf, struct hw_str path,
                         struct hw_str *secrets, struct hw_error *err)
{
    bool            ok;
    ngx_fd_t        fd;
    ngx_str_t       name = ngx_hookwell_ngx_str(path);
    struct hw_error cause;

    if (ngx_conf_full_name(cf->cycle, &name, 1) != NGX_OK) {
        return hw_fail(err, HW_OUT_OF_MEMORY);
    }

    fd = ngx_open_file(name.data, NGX_FILE_RDONLY, NGX_FILE_OPEN, 0);

    if (fd == NGX_INVALID_FILE) {
        ok = hw_fail(&cause, "%s", strerror(ngx_errno));

    } else {
        ok = ngx_hookwell_read_all(cf, fd, secrets, &cause)
             && hw_secrets_open(secrets, &cause);

        (void) ngx_close_file(fd);
    }

    return ok || hw_fail(err, "cannot use \"%s\": %s", name.data, cause.text);
}
