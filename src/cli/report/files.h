/* The files that a command's options name. Each is written whole or not at all, as struct fy_file describes. */
#pragma once

#include "cli/command.h"
#include "cli/report/json.h"

enum output_kind { JSON_OUTPUT, HTML_OUTPUT, TIMELINE_OUTPUT, TRACE_OUTPUT, OUTPUT_KINDS };

struct output {
    const char *path;    /* as it was given, or NULL */
    struct fy_file file; /* without a stream unless it is open */
};

/* Call before any work is done for them. Complains and returns false, with none open, if one cannot be written or would
 * replace a program or an input. */
bool open_outputs(const struct arguments *arguments, struct output outputs[OUTPUT_KINDS]);

/* Puts the file in place, or complains and returns false. Nothing is done for one that is not open. */
bool commit_output(struct output *output);

/* The same for an open one. Without `is_complete` it is discarded, as Jansson ran out of memory or could not write. */
bool commit_if_complete(struct output *output, bool is_complete);

/* Writes and releases the value, and commits. */
bool save_json(json_t *value, struct output *output);

/* For those that are still open. Their old files stay. */
void discard_outputs(struct output outputs[OUTPUT_KINDS]);
