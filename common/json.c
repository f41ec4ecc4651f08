/*
 * The scanner: a state machine that can stop between any two tokens, and
 * within a string or a run of spaces.
 */

#include "common/json_string.h"

/* The limits of Postgres's numeric type. */
enum {
    DIGITS_BEFORE_POINT_MAX = 131072,
    DIGITS_AFTER_POINT_MAX = 16383,
    EXPONENT_LIMIT = INT32_MAX / 2
};

/* In the order they usually come, which is the order the loop tries them. */
enum state {
    FIRST_KEY, /* or the end of the object */
    KEY,
    IN_KEY,
    COLON,
    FIRST_ELEMENT, /* or the end of the array */
    VALUE,
    IN_STRING,
    AFTER_VALUE,
    AFTER_ALL,
    FAILED
};

/* What changes at every token, apart so that it can live in registers. */
struct cursor {
    const char *p;
    const char *pause; /* a token that starts before this is finished */
    enum state state;
};

#define HOT static inline __attribute__((always_inline))

/* Pointers. Each follows the scan down as far as the path matches it. */

static size_t token_index(struct hw_str token)
{
    int64_t index;

    if (!hw_integer_parse(token, &index)
        || (token.len > 1 && token.data[0] == '0')) {
        return SIZE_MAX;
    }
    return (size_t) index;
}

/* Takes the part after the slash at p, or none if p is the pointer's end. */
static void take_token(struct hw_json_find *find, const char *p)
{
    const char *end = find->pointer.data + find->pointer.len;
    struct hw_str rest = hw_str(NULL, 0);

    if (p < end) {
        rest = hw_str(p + 1, (size_t) (end - p - 1));
    }
    find->token = rest;
    hw_str_split(&rest, '/', &find->token);
    find->to_skip = token_index(find->token);
}

static void give_token_back(struct hw_json_find *find)
{
    const char *end = find->token.data != NULL
                          ? find->token.data - 1
                          : find->pointer.data + find->pointer.len;
    const char *start = end;

    while (start[-1] != '/') {
        start--;
    }
    find->token = hw_str(start, (size_t) (end - start));
    find->to_skip = SIZE_MAX;
}

HOT bool in_object(const struct hw_json_scan *scan)
{
    return scan->objects[scan->depth / 8] >> scan->depth % 8 & 1;
}

HOT bool token_matches(const struct hw_json_scan *scan,
                       struct hw_json_find *find)
{
    if (!in_object(scan)) {
        return find->to_skip-- == 0;
    }
    if (scan->key_escaped || find->escaped) {
        return hw_json_key_is(scan->key, find->token);
    }
    return hw_str_equal(hw_str(scan->key.data + 1, scan->key.len - 2),
                        find->token);
}

HOT void enter_value(struct hw_json_scan *scan, const char *start)
{
    for (size_t i = 0; i < scan->find_count; i++) {
        struct hw_json_find *find = &scan->finds[i];

        if (find->matched + 1 == scan->depth && find->token.data != NULL
            && token_matches(scan, find)) {
            find->matched++;
            take_token(find, find->token.data + find->token.len);
            /* This also forgets what an earlier, equal key held. */
            find->value = hw_str(find->token.data == NULL ? start : NULL, 0);
            scan->watched = scan->depth + 1;
        }
    }
}

static void leave_value(struct hw_json_scan *scan, const char *end)
{
    for (size_t i = 0; i < scan->find_count; i++) {
        struct hw_json_find *find = &scan->finds[i];

        if (find->matched == scan->depth) {
            if (find->token.data == NULL) {
                find->value.len = (size_t) (end - find->value.data);
            }
            find->matched--;
            give_token_back(find);
        }
    }
    scan->watched = scan->depth;
}

/* Tokens. */

static void worsen(struct hw_json_scan *scan, enum hw_json_verdict verdict)
{
    if (scan->verdict < verdict) {
        scan->verdict = verdict;
    }
}

HOT const char *skip_digits(const char *p, const char *end)
{
    while (p < end && hw_is_digit(*p)) {
        p++;
    }
    return p;
}

/* Whether numeric takes these digits, which may hold a point, times 10^n. */
static bool number_fits(const char *p, const char *point, const char *end,
                        int64_t n)
{
    int64_t after = point < end ? end - point - 1 : 0;

    while (p < end && (*p == '0' || *p == '.')) {
        p++;
    }
    return n < EXPONENT_LIMIT && after - n <= DIGITS_AFTER_POINT_MAX
           && (p == end
               || point - p + (p > point) + n <= DIGITS_BEFORE_POINT_MAX);
}

/* Reads what follows the 'e'. Returns NULL if it has no digits. */
static const char *read_exponent(const char *p, const char *end, int64_t *n)
{
    bool negative = p < end && *p == '-';
    const char *digits = p + (negative || (p < end && *p == '+'));

    for (p = digits; p < end && hw_is_digit(*p); p++) {
        *n = *n < EXPONENT_LIMIT ? *n * 10 + (*p - '0') : *n;
    }
    *n = negative ? -*n : *n;
    return p == digits ? NULL : p;
}

/* Returns the end of the number at p, or NULL if there is none. */
HOT const char *read_number(struct hw_json_scan *scan, const char *p)
{
    const char *end =
        scan->end - p > HW_JSON_NUMBER_MAX ? p + HW_JSON_NUMBER_MAX : scan->end;
    const char *digits = p + (*p == '-');
    const char *point = skip_digits(digits, end);
    const char *last = point;
    int64_t exponent = 0;

    if (point == digits || (*digits == '0' && point - digits > 1)) {
        return NULL;
    }
    if (point < end && *point == '.') {
        last = skip_digits(point + 1, end);
        if (last == point + 1) {
            return NULL;
        }
    }
    p = last;
    if (p < end && (*p == 'e' || *p == 'E')) {
        p = read_exponent(p + 1, end, &exponent);
    }
    if ((exponent != 0 || last - digits > DIGITS_AFTER_POINT_MAX)
        && !number_fits(digits, point, last, exponent)) {
        worsen(scan, HW_JSON_OVERFLOW);
    }
    return p;
}

HOT const char *read_word(const char *p, const char *end, const char *word)
{
    struct hw_str rest = hw_str(p, (size_t) (end - p));

    return hw_str_skip(&rest, word) ? rest.data : NULL;
}

/* Passes what ended a run of plain bytes. NULL if no string may hold it. */
static const char *read_special(struct hw_json_scan *scan, const char *p)
{
    unsigned code = 0;
    size_t len;

    if ((signed char) *p < 0) {
        len = hw_utf8_length(hw_str(p, (size_t) (scan->end - p)));
        worsen(scan, len == 0 ? HW_JSON_REPAIRABLE : HW_JSON_CLEAN);
        return p + (len == 0 ? 1 : len);
    }
    len = *p == '\\' ? hw_json_escape(p, scan->end, &code) : 0;
    worsen(scan, hw_jsonb_holds(code) ? HW_JSON_CLEAN : HW_JSON_REPAIRABLE);
    scan->key_escaped = true;
    return len == 0 ? NULL : p + len;
}

/* States. Each function leaves the state alone if it reaches the pause. */

HOT void fail(struct cursor *c)
{
    c->state = FAILED;
    c->pause = c->p;
}

HOT bool find_token(struct cursor *c)
{
    for (; c->p < c->pause; c->p++) {
        if (*c->p > ' ' || !hw_is_space(*c->p)) {
            return true;
        }
    }
    return false;
}

HOT bool find_quote(struct hw_json_scan *scan, struct cursor *c)
{
    while (c->p < c->pause) {
        const char *next;

        c->p = hw_json_skip_plain(c->p, c->pause);
        if (c->p == c->pause) {
            break;
        }
        if (*c->p == '"') {
            c->p++;
            return true;
        }
        next = read_special(scan, c->p);
        if (next == NULL) {
            fail(c);
        } else {
            c->p = next;
        }
    }
    return false;
}

HOT void end_value(struct hw_json_scan *scan, struct cursor *c)
{
    c->state = AFTER_VALUE;
    if (scan->depth == 0) {
        scan->value.len = (size_t) (c->p - scan->value.data);
        c->state = AFTER_ALL;
        if (scan->first_only) {
            scan->end = c->pause = c->p;
        }
    } else if (scan->depth < scan->watched) {
        leave_value(scan, c->p);
    }
}

HOT void open_container(struct hw_json_scan *scan, struct cursor *c)
{
    unsigned is_object = *c->p++ == '{';
    unsigned depth = ++scan->depth;
    unsigned bit = 1U << depth % 8;
    uint8_t *byte;

    scan->containers++;
    if (depth > HW_JSON_DEPTH_MAX) {
        fail(c);
        return;
    }
    byte = &scan->objects[depth / 8];
    *byte = (uint8_t) ((bit == 1 ? 0 : *byte & (bit - 1)) | is_object * bit);
    c->state = is_object ? FIRST_KEY : FIRST_ELEMENT;
}

HOT void close_container(struct hw_json_scan *scan, struct cursor *c)
{
    c->p++;
    scan->depth--;
    end_value(scan, c);
}

HOT void at_first(struct hw_json_scan *scan, struct cursor *c, char closer,
                  enum state next)
{
    if (*c->p == closer) {
        close_container(scan, c);
    } else {
        c->state = next;
    }
}

HOT void expect(struct cursor *c, char wanted, enum state next)
{
    if (*c->p == wanted) {
        c->p++;
        c->state = next;
    } else {
        fail(c);
    }
}

HOT void at_value(struct hw_json_scan *scan, struct cursor *c)
{
    const char *p = c->p;

    scan->values++;
    if (scan->depth == 0) {
        scan->value.data = p;
    } else if (scan->depth <= scan->watched) {
        enter_value(scan, p);
    }
    if (*p == '"') {
        expect(c, '"', IN_STRING);
        return;
    }
    if (*p == '{' || *p == '[') {
        open_container(scan, c);
        return;
    }
    p = *p <= '9'   ? read_number(scan, p)
        : *p == 'n' ? read_word(p, scan->end, "null")
        : *p == 't' ? read_word(p, scan->end, "true")
                    : read_word(p, scan->end, "false");
    if (p == NULL) {
        fail(c);
        return;
    }
    c->p = p;
    end_value(scan, c);
}

HOT void after_value(struct hw_json_scan *scan, struct cursor *c)
{
    if (*c->p == (in_object(scan) ? '}' : ']')) {
        close_container(scan, c);
    } else {
        expect(c, ',', in_object(scan) ? KEY : VALUE);
    }
}

/* One turn usually reads a whole member, with no jump that is hard to guess. */
HOT void read_tokens(struct hw_json_scan *scan, struct cursor *c)
{
    while (c->p < c->pause) {
        if (c->state == FIRST_KEY && find_token(c)) {
            at_first(scan, c, '}', KEY);
        }
        if (c->state == KEY && find_token(c)) {
            scan->key.data = c->p;
            scan->key_escaped = false;
            expect(c, '"', IN_KEY);
        }
        if (c->state == IN_KEY && find_quote(scan, c)) {
            scan->key.len = (size_t) (c->p - scan->key.data);
            c->state = COLON;
        }
        if (c->state == COLON && find_token(c)) {
            expect(c, ':', VALUE);
        }
        if (c->state == FIRST_ELEMENT && find_token(c)) {
            at_first(scan, c, ']', VALUE);
        }
        if (c->state == VALUE && find_token(c)) {
            at_value(scan, c);
        }
        if (c->state == IN_STRING && find_quote(scan, c)) {
            end_value(scan, c);
        }
        if (c->state == AFTER_VALUE && find_token(c)) {
            after_value(scan, c);
        }
        if (c->state == AFTER_ALL && find_token(c)) {
            fail(c);
        }
    }
}

void hw_json_scan_init(struct hw_json_scan *scan, struct hw_str text,
                       struct hw_json_find *finds, size_t count)
{
    hw_str_skip(&text, HW_BOM);
    /* Of the bits, only the first byte is read before it is written. */
    memset(scan, 0, offsetof(struct hw_json_scan, objects) + 1);
    scan->at = text.len == 0 ? "" : text.data;
    scan->end = scan->at + text.len;
    scan->finds = finds;
    scan->find_count = count;
    scan->watched = count > 0;
    scan->state = VALUE;

    for (size_t i = 0; i < count; i++) {
        struct hw_str pointer = finds[i].pointer;

        finds[i] = (struct hw_json_find){ .pointer = pointer };
        if (pointer.len > 0) {
            finds[i].escaped = memchr(pointer.data, '~', pointer.len) != NULL;
            take_token(&finds[i], pointer.data);
        }
    }
}

enum hw_step hw_json_scan_run(struct hw_json_scan *scan, size_t *budget)
{
    size_t left = (size_t) (scan->end - scan->at);
    struct cursor c = {
        .p = scan->at,
        .pause = scan->at + (left < *budget ? left : *budget),
        .state = (enum state) scan->state,
    };

    read_tokens(scan, &c);
    hw_spend(budget, (size_t) (c.p - scan->at));
    scan->at = c.p;
    scan->state = (int) c.state;
    if (c.state != FAILED && c.p < scan->end) {
        return HW_AGAIN;
    }

    if (c.state != AFTER_ALL) {
        scan->verdict = HW_JSON_INVALID;
        scan->value = hw_str(NULL, 0);
        scan->unread = (size_t) (scan->end - scan->at);
        scan->end = scan->at;
    }
    for (size_t i = 0; i < scan->find_count; i++) {
        if (c.state != AFTER_ALL || scan->finds[i].pointer.len == 0) {
            scan->finds[i].value = scan->value;
        }
    }
    return HW_DONE;
}

enum hw_json_verdict hw_json_scan(struct hw_str text,
                                  struct hw_json_find *finds, size_t count)
{
    struct hw_json_scan scan;
    size_t budget = SIZE_MAX;

    hw_json_scan_init(&scan, text, finds, count);
    hw_json_scan_run(&scan, &budget);
    return scan.verdict;
}

struct hw_str hw_json_get(struct hw_str text, const char *pointer)
{
    struct hw_json_find find = { .pointer = hw_cstr(pointer) };

    hw_json_scan(text, &find, 1);
    return find.value;
}

bool hw_json_pointer_valid(struct hw_str pointer)
{
    const char *p = pointer.data;

    for (size_t i = 0; i < pointer.len; i++) {
        if (p[i] == '~'
            && (i + 1 == pointer.len || (p[i + 1] != '0' && p[i + 1] != '1'))) {
            return false;
        }
    }
    return pointer.len == 0 || p[0] == '/';
}
