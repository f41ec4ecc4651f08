/*
 * Unicode's NFKD form, which EasyPost applies to secrets, for Latin-1, Latin
 * Extended-A and the Latin ligatures. The rest is left as it is: all of NFKD
 * would bring another library into nginx.
 */

#include "common/schemes/table.h"

/* Characters of two bytes each, the letter of each, and their accent. */
static const struct {
    const char *characters;
    const char *letters;
    const char *accent;
} accented[] = {
    { "ÀÈÌÒÙàèìòù", "AEIOUaeiou", "\u0300" },
    { "´ÁÉÍÓÚÝáéíóúýĆćĹĺŃńŔŕŚśŹź", " AEIOUYaeiouyCcLlNnRrSsZz", "\u0301" },
    { "ÂÊÎÔÛâêîôûĈĉĜĝĤĥĴĵŜŝŴŵŶŷ", "AEIOUaeiouCcGgHhJjSsWwYy", "\u0302" },
    { "ÃÑÕãñõĨĩŨũ", "ANOanoIiUu", "\u0303" },
    { "¯ĀāĒēĪīŌōŪū", " AaEeIiOoUu", "\u0304" },
    { "ĂăĔĕĞğĬĭŎŏŬŭ", "AaEeGgIiOoUu", "\u0306" },
    { "ĊċĖėĠġİŻż", "CcEeGgIZz", "\u0307" },
    { "¨ÄËÏÖÜäëïöüÿŸ", " AEIOUaeiouyY", "\u0308" },
    { "ÅåŮů", "AaUu", "\u030A" },
    { "ŐőŰű", "OoUu", "\u030B" },
    { "ČčĎďĚěĽľŇňŘřŠšŤťŽž", "CcDdEeLlNnRrSsTtZz", "\u030C" },
    { "¸ÇçĢģĶķĻļŅņŖŗŞşŢţ", " CcGgKkLlNnRrSsTt", "\u0327" },
    { "ĄąĘęĮįŲų", "AaEeIiUu", "\u0328" },
};

static const char *const others[][2] = {
    { "\u00A0", " " },        { "\u00AA", "a" },
    { "\u00B2", "2" },        { "\u00B3", "3" },
    { "\u00B5", "\u03BC" },   { "\u00B9", "1" },
    { "\u00BA", "o" },        { "\u00BC", "1\u20444" },
    { "\u00BD", "1\u20442" }, { "\u00BE", "3\u20444" },
    { "\u0132", "IJ" },       { "\u0133", "ij" },
    { "\u013F", "L\u00B7" },  { "\u0140", "l\u00B7" },
    { "\u0149", "\u02BCn" },  { "\u017F", "s" },
    { "\uFB00", "ff" },       { "\uFB01", "fi" },
    { "\uFB02", "fl" },       { "\uFB03", "ffi" },
    { "\uFB04", "ffl" },      { "\uFB05", "st" },
    { "\uFB06", "st" },
};

/* Returns false if *rest starts with nothing that decomposes. */
static bool decompose(struct hw_text *text, struct hw_str *rest)
{
    for (size_t i = 0; i < HW_COUNT(accented); i++) {
        for (size_t j = 0; accented[i].letters[j] != '\0'; j++) {
            const char *at = accented[i].characters + 2 * j;

            if (hw_str_skip(rest, (char[]){ at[0], at[1], '\0' })) {
                hw_text_add(text, hw_str(&accented[i].letters[j], 1));
                hw_text_puts(text, accented[i].accent);
                return true;
            }
        }
    }
    for (size_t i = 0; i < HW_COUNT(others); i++) {
        if (hw_str_skip(rest, others[i][0])) {
            hw_text_puts(text, others[i][1]);
            return true;
        }
    }
    return false;
}

void hw_add_nfkd(struct hw_text *text, struct hw_str utf8)
{
    while (utf8.len > 0) {
        if ((signed char) utf8.data[0] >= 0 || !decompose(text, &utf8)) {
            hw_text_add(text, hw_str(utf8.data, 1));
            utf8 = hw_str(utf8.data + 1, utf8.len - 1);
        }
    }
}
