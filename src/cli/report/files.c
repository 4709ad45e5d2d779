#include "cli/command.h"
#include "trace/format.h"

#include <strings.h>

/* ---- What must not be replaced ---- */

/* Also as the value in "--input=FILE". */
static bool is_argument(char **program, const char *path) {
    for (char **word = program; word && *word; word++) {
        const char *equals = strchr(*word, '=');
        if (fy_is_same_file(*word, path) || (equals && fy_is_same_file(equals + 1, path)))
            return true;
    }
    return false;
}

static bool begins_with(const char *text, const char *start) {
    return !strncasecmp(text, start, strlen(start));
}

static bool is_earlier_output(const char *head) {
    static const char *const starts[] = {"{\n  \"command\":", "{\n  \"processes\":", "{\"displayTimeUnit\":\"ns\",",
                                         FY_TRACE_MAGIC};
    for (size_t i = 0; i < FY_COUNT(starts); i++)
        if (begins_with(head, starts[i]))
            return true;
    return begins_with(head, "<!doctype html>") && strstr(head, "<title>clferry ");
}

/* Why the file must not be replaced, or NULL. In `doctor --json ./app input.dat` only the file itself shows that it is
 * the program. An earlier report of ours can always be replaced: some file systems mark every file as executable, and
 * a report may be passed to the program. */
static const char *reason_to_keep(const char *path, struct fy_file_status file, char **program) {
    char program_path[FY_PATH_BYTES];
    if (program && fy_find_program(program[0], program_path) && fy_is_same_file(program_path, path))
        return "it is the program to run";
    char head[1024] = "";
    size_t bytes;
    fy_file_read(path, head, sizeof head - 1, &bytes);
    if (!file.has_data || is_earlier_output(head))
        return NULL;
    if (begins_with(head, "\177ELF") || begins_with(head, "#!") || file.is_executable)
        return "it is a program; is the name of the output missing?";
    if (is_argument(program, path) || file.is_standard_input)
        return "it is given to the program too; remove it first if it is no input";
    return NULL;
}

/* ---- Opening ---- */

static bool is_same_name(const char *a, const char *b) {
    return (FY_IS_WINDOWS ? strcasecmp(a, b) : strcmp(a, b)) == 0;
}

/* Returns why it failed, or NULL. The outputs from `first` up to this one are open already. */
static const char *open_output(struct output *output, const struct output *first, const struct arguments *arguments) {
    struct fy_file_status file = fy_file_status(output->path);
    /* To replace the file behind `> log` would lose what the program writes there. */
    int error = fy_file_open(file.stream_path ? file.stream_path : output->path, &output->file);
    if (error)
        return strerror(error);
    const char *path = output->file.path;
    for (const struct output *earlier = first; earlier < output && !output->file.is_direct; earlier++)
        if (earlier->path && (is_same_name(earlier->file.path, path) || fy_is_same_file(earlier->path, path)))
            return "it is given for two purposes";
    if (file.is_regular && fy_is_same_file(arguments->load_path, path))
        return "it is the trace to load";
    return output->file.is_direct ? NULL : reason_to_keep(path, file, arguments->program);
}

bool open_outputs(const struct arguments *arguments, struct output outputs[OUTPUT_KINDS]) {
    const char *paths[OUTPUT_KINDS] = {[JSON_OUTPUT] = arguments->json_path,
                                       [HTML_OUTPUT] = arguments->html_path,
                                       [TIMELINE_OUTPUT] = arguments->timeline_path,
                                       [TRACE_OUTPUT] = arguments->save_path};
    for (int kind = 0; kind < OUTPUT_KINDS; kind++)
        outputs[kind] = (struct output){.path = paths[kind]};
    for (struct output *output = outputs; output < outputs + OUTPUT_KINDS; output++) {
        const char *cause = output->path ? open_output(output, outputs, arguments) : NULL;
        if (cause) {
            complain("cannot write \"%s\": %s", output->path, cause);
            discard_outputs(outputs);
            return false;
        }
    }
    return true;
}

/* ---- Closing ---- */

bool commit_output(struct output *output) {
    int error = output->file.stream ? fy_file_commit(&output->file) : 0;
    if (error)
        complain("cannot write \"%s\": %s", output->path, strerror(error));
    return !error;
}

/* Without `is_complete` the file is discarded, as Jansson ran out of memory or could not write. */
static bool commit_if_complete(struct output *output, bool is_complete) {
    if (is_complete || ferror(output->file.stream))
        return commit_output(output);
    complain("cannot write \"%s\": out of memory", output->path);
    fy_file_discard(&output->file);
    return false;
}

bool save_json(json_t *value, struct output *output) {
    return commit_if_complete(output, write_json(value, DOCTOR_DIGITS, output->file.stream));
}

void discard_outputs(struct output outputs[OUTPUT_KINDS]) {
    for (int kind = 0; kind < OUTPUT_KINDS; kind++)
        fy_file_discard(&outputs[kind].file);
}

/* ---- Pages ---- */

/* From page/embed.cmake. A page is its start, then its data as JSON, then its end. */
extern const char doctor_page_start[], doctor_page_end[], probe_page_start[], probe_page_end[];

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
    bool is_doctor = page == DOCTOR_PAGE;
    size_t format = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(is_doctor ? DOCTOR_DIGITS : MEASURED_DIGITS);
    fputs(is_doctor ? doctor_page_start : probe_page_start, file);
    bool has_data = data && json_dump_callback(data, write_escaped, file, format) == 0;
    json_decref(data);
    fputs(is_doctor ? doctor_page_end : probe_page_end, file);
    return commit_if_complete(output, has_data);
}
