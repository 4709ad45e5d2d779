#include "cli/report/json.h"

#include "cli/report/output.h"

#include <stdlib.h>
#include <string.h>

json_t *json_text(const char *text) {
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    if (!ascii)
        return value;
    for (char *at = ascii; *at; at++)
        if ((unsigned char)*at > '\x7F')
            *at = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

json_t *json_count(uint64_t count) {
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

bool write_json(json_t *value, unsigned digits, FILE *file) {
    bool is_written =
        value && json_dumpf(value, file, JSON_INDENT(2) | JSON_REAL_PRECISION(digits)) == 0 && fputc('\n', file) != EOF;
    json_decref(value);
    return is_written;
}

int print_json(json_t *value) {
    if (!write_json(value, MEASURED_DIGITS, stdout)) {
        complain("cannot write the JSON");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
