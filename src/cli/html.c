#include "cli/html.h"

#include "cli/output.h"
#include "cli/page/embedded.h"

/* Twelve digits keep microseconds apart on a timeline of days. */
#define JSON_FORMAT (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12))

/* Only "<" can end a script element or open a comment in it, and JSON has it only in strings, where it can be
 * escaped. */
static int write_inert(const char *text, size_t length, void *file) {
    for (size_t i = 0; i < length; i++)
        if ((text[i] == '<' ? fputs("\\u003c", file) : fputc(text[i], file)) == EOF)
            return -1;
    return 0;
}

bool save_html(enum page page, json_t *data, FILE *file, const char *path) {
    fputs(page == DOCTOR_PAGE ? doctor_page_start : probe_page_start, file);
    bool has_data = data && json_dump_callback(data, write_inert, file, JSON_FORMAT) == 0;
    json_decref(data);
    fputs(page == DOCTOR_PAGE ? doctor_page_end : probe_page_end, file);
    if (!close_output(file, path))
        return false;
    if (!has_data)
        complain("cannot write \"%s\": out of memory", path);
    return has_data;
}
