#include "cli/report/files.h"

#include "cli/launch/program.h"
#include "cli/report/output.h"
#include "trace/format.h"

#include <elf.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- What must not be replaced ---- */

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool names(const char *path, const struct stat *file) {
    struct stat status;
    return path && stat(path, &status) == 0 && is_same(&status, file);
}

static bool is_open_as(int descriptor, const struct stat *file) {
    struct stat status;
    return fstat(descriptor, &status) == 0 && is_same(&status, file);
}

/* Also as the value in "--input=FILE". */
static bool is_argument(char **program, const struct stat *file) {
    for (char **word = program; word && *word; word++) {
        const char *equals = strchr(*word, '=');
        if (names(*word, file) || (equals && names(equals + 1, file)))
            return true;
    }
    return false;
}

static bool is_program(char **program, const struct stat *file) {
    char path[FY_PATH_BYTES];
    return program && find_program(program[0], path) && names(path, file);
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

/* Why the regular file at `path` has to stay, or NULL. In `doctor --json ./app input.dat` nothing but the file itself
 * shows that it is the program. Some file systems mark every file as executable, and an earlier report may be handed
 * to the program, so those of ours can always be replaced. */
static const char *reason_to_keep(const char *path, const struct stat *file, const struct arguments *arguments) {
    char head[1024] = "";
    if (names(arguments->load_path, file))
        return "it is the trace to load";
    if (is_program(arguments->program, file))
        return "it is the program to run";
    FILE *stream = fopen(path, "re");
    if (stream) {
        head[fread(head, 1, sizeof head - 1, stream)] = '\0';
        fclose(stream);
    }
    if (is_earlier_output(head))
        return NULL;
    if (begins_with(head, ELFMAG) || begins_with(head, "#!") || (file->st_size && file->st_mode & S_IXUSR))
        return "it is a program; is the name of the output missing?";
    if (file->st_size && (is_argument(arguments->program, file) || is_open_as(STDIN_FILENO, file)))
        return "it is given to the program too; remove it first if it is no input";
    return NULL;
}

/* ---- Opening ---- */

/* To replace the file behind `> log` would lose what the program writes there. */
static const char *through_standard_stream(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return path;
    return is_open_as(STDOUT_FILENO, &file)   ? "/proc/self/fd/1"
           : is_open_as(STDERR_FILENO, &file) ? "/proc/self/fd/2"
                                              : path;
}

static const char *conflict_of(const struct output *output, const struct output *first,
                               const struct arguments *arguments) {
    struct stat file;
    bool exists = stat(output->file.path, &file) == 0;
    if (output->file.is_direct)
        return exists && S_ISREG(file.st_mode) && names(arguments->load_path, &file) ? "it is the trace to load" : NULL;
    for (const struct output *earlier = first; earlier < output; earlier++)
        if (earlier->path &&
            (!strcmp(earlier->file.path, output->file.path) || (exists && names(earlier->path, &file))))
            return "it is given for two purposes";
    return exists ? reason_to_keep(output->file.path, &file, arguments) : NULL;
}

bool open_outputs(const struct arguments *arguments, struct output outputs[OUTPUT_KINDS]) {
    const char *paths[OUTPUT_KINDS] = {[JSON_OUTPUT] = arguments->json_path,
                                       [HTML_OUTPUT] = arguments->html_path,
                                       [TIMELINE_OUTPUT] = arguments->timeline_path,
                                       [TRACE_OUTPUT] = arguments->save_path};
    for (int kind = 0; kind < OUTPUT_KINDS; kind++)
        outputs[kind] = (struct output){.path = paths[kind]};
    for (struct output *output = outputs; output < outputs + OUTPUT_KINDS; output++) {
        if (!output->path)
            continue;
        int error = fy_file_open(through_standard_stream(output->path), &output->file);
        const char *cause = error ? strerror(error) : conflict_of(output, outputs, arguments);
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

bool commit_made_output(struct output *output, bool is_made) {
    if (is_made || ferror(output->file.stream))
        return commit_output(output);
    complain("cannot write \"%s\": out of memory", output->path);
    fy_file_discard(&output->file);
    return false;
}

bool save_json(json_t *value, struct output *output) {
    return commit_made_output(output, write_json(value, output->file.stream));
}

void discard_outputs(struct output outputs[OUTPUT_KINDS]) {
    for (int kind = 0; kind < OUTPUT_KINDS; kind++)
        fy_file_discard(&outputs[kind].file);
}
