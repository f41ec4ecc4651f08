/*
 * inih takes each line apart, but headings are read here: it reports neither
 * empty sections nor line numbers, and cuts a heading at 49 bytes.
 */

#include "drainer/config/sections.h"

#include <ctype.h>
#include <ini.h>

#include "common/text.h"
#include "drainer/base/file.h"

struct reader {
    struct arena *arena;
    struct sections *sections;
    int line;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* The quote that closes the one at text, or text itself if there is none. */
static const char *closing_quote(const char *text)
{
    for (const char *at = text + 1; *at != '\0'; at++) {
        if (*at == *text) {
            return at;
        }
        at += at[0] == '\\' && at[1] != '\0';
    }
    return text;
}

/*
 * Outside quotes, " ;" and " # " start a comment. inih's own rule would cut
 * a JSON string or a quoted password short.
 */
static struct hw_str without_comment(const char *line)
{
    const char *at = line;

    for (char before = '\0'; *at != '\0'; before = *at++) {
        if (is_blank(before)
            && (*at == ';' || (*at == '#' && (!at[1] || is_blank(at[1]))))) {
            break;
        }
        if (*at == '"' || (*at == '\'' && !isalnum((unsigned char) before))) {
            at = closing_quote(at);
        }
    }
    return hw_str_trim(hw_str(line, (size_t) (at - line)));
}

static const char *normal_name(struct arena *arena, struct hw_str text)
{
    char *name = arena_string(arena, text);

    for (char *at = name; *at != '\0'; at++) {
        *at = (char) (*at == '-' ? '_' : tolower((unsigned char) *at));
    }
    return name;
}

static struct section *add_section(struct reader *reader)
{
    struct sections *sections = reader->sections;

    sections->items = arena_grow(reader->arena, sections->items,
                                 sections->count, sizeof(*sections->items));
    sections->items[sections->count].line = reader->line;
    return &sections->items[sections->count++];
}

static int read_heading(struct reader *reader, struct hw_str line,
                        struct error *err)
{
    struct section *section = add_section(reader);
    struct hw_str inside;
    size_t len = 0;

    if (line.len < 2 || line.data[line.len - 1] != ']') {
        error_set(err, "a heading must end with ]");
        return error_hint(err, "write [queue NAME] on a line of its own");
    }
    inside = hw_str_trim(hw_str(line.data + 1, line.len - 2));
    while (len < inside.len && !is_blank(inside.data[len])) {
        len++;
    }
    section->kind = normal_name(reader->arena, hw_str(inside.data, len));
    section->name =
        arena_string(reader->arena,
                     hw_str_trim(hw_str(inside.data + len, inside.len - len)));
    return 0;
}

static int add_assignment(void *owner, const char *heading, const char *name,
                          const char *value)
{
    struct reader *reader = owner;
    struct sections *sections = reader->sections;
    struct section *section = &sections->items[sections->count - 1];

    (void) heading;
    /* A line that lacks its = may have one further on, after a secret. */
    if (name[0] == '\0' || strpbrk(name, " \t") != NULL) {
        return 0;
    }
    section->assignments =
        arena_grow(reader->arena, section->assignments, section->count,
                   sizeof(*section->assignments));
    section->assignments[section->count++] = (struct assignment){
        .name = normal_name(reader->arena, hw_cstr(name)),
        .value = arena_string(reader->arena, hw_cstr(value)),
        .line = reader->line,
    };
    return 1;
}

static int read_line(struct reader *reader, struct hw_str text,
                     struct error *err)
{
    char *line = arena_string(reader->arena, hw_str_trim(text));

    if (line[0] == ';' || line[0] == '#') {
        return 0;
    }
    if (!hw_utf8_valid(text) || memchr(text.data, '\0', text.len) != NULL) {
        error_set(err, "this is not UTF-8 text");
        return error_hint(err, "save the file as UTF-8");
    }
    text = without_comment(line);
    line[text.len] = '\0';
    /* Text copied from a web page has them, and nobody can see them. */
    if (strstr(line, "\xC2\xA0") != NULL) {
        error_set(err, "this line has a no-break space (U+00A0)");
        return error_hint(err, "type its spaces again");
    }
    if (line[0] == '[') {
        return read_heading(reader, text, err);
    }
    ini_use_stack = false;
    ini_allow_inline_comments = false;
    ini_max_line = ini_initial_alloc = (int) text.len + 3;
    if (ini_parse_string(line, add_assignment, reader) != 0) {
        error_set(err, "this is not a setting, a heading or a comment");
        return error_hint(err, "write NAME = VALUE on one line, with no space "
                               "in NAME; a comment starts with ;");
    }
    return 0;
}

int sections_read(const char *path, struct arena *arena,
                  struct sections *sections, struct error *err)
{
    struct reader reader = { .arena = arena, .sections = sections };
    struct hw_str rest = { 0 };
    struct hw_str line;

    *sections = (struct sections){ 0 };
    add_section(&reader);
    if (path != NULL
        && file_read(path, SMALL_FILE_BYTES_MAX, arena, &rest, err) != 0) {
        return -1;
    }
    hw_str_skip(&rest, HW_BOM);
    while (hw_str_split(&rest, '\n', &line)) {
        struct hw_str piece;

        /* A CR ends a line too, so that one comment never hides the rest. */
        line = hw_str_trim(line);
        while (hw_str_split(&line, '\r', &piece)) {
            reader.line++;
            if (read_line(&reader, piece, err) != 0) {
                return error_prefix(err, "%s:%d", path, reader.line);
            }
        }
    }
    return 0;
}

const struct assignment *section_find(const struct section *section,
                                      const char *name)
{
    for (size_t i = 0; i < section->count; i++) {
        if (strcmp(section->assignments[i].name, name) == 0) {
            return &section->assignments[i];
        }
    }
    return NULL;
}
