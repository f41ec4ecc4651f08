/*
 * One line an occurrence, on stderr, as text or JSON. Lines that repeat are
 * folded into a count, and control characters are escaped. Any thread may
 * log. Callers keep secrets and bodies out.
 */

#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "common/str.h"
#include "drainer/base/error.h"

enum log_format { LOG_TEXT, LOG_JSON };
enum log_level { LOG_INFO, LOG_WARNING, LOG_ERROR };

/* What a line is about. Any member may be left out, or the whole be NULL. */
struct subject {
    const char *queue;
    const char *destination;
    struct hw_str id;
};

void log_set_format(enum log_format format);

void log_line(enum log_level level, const struct subject *subject,
              const char *format, ...) HW_PRINTF(3, 4);

/* Logs "WHAT: MESSAGE" with the error's hint. */
void log_error(const struct subject *subject, const char *what,
               const struct error *err);

/* Writes the counts of folded lines that are due, or all. */
void log_flush(bool all);

#endif
