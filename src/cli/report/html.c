#include "cli/report/html.h"

#include "cli/report/page/embedded.h"

static const struct layout {
    const char *start, *end;
    size_t digits; /* of a real number; a timeline needs many, to keep microseconds apart after hours */
} layouts[] = {
    [DOCTOR_PAGE] = {doctor_page_start, doctor_page_end, 14},
    [PROBE_PAGE] = {probe_page_start, probe_page_end, 6},
};

/* Only "<" can end a script element or open a comment in it, and JSON has it only in strings, where it can be
 * escaped. */
static int write_escaped(const char *text, size_t length, void *file) {
    for (size_t i = 0; i < length; i++)
        if ((text[i] == '<' ? fputs("\\u003c", file) : fputc(text[i], file)) == EOF)
            return -1;
    return 0;
}

bool save_html(enum page page, json_t *data, struct output *output) {
    FILE *file = output->file.stream;
    const struct layout *layout = &layouts[page];
    size_t format = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(layout->digits);
    fputs(layout->start, file);
    bool has_data = data && json_dump_callback(data, write_escaped, file, format) == 0;
    json_decref(data);
    fputs(layout->end, file);
    return commit_if_complete(output, has_data);
}
