/* Reports as one HTML file that needs no network. The folder "page" has what draws them. */
#pragma once

#include "cli/report/files.h"

enum page { DOCTOR_PAGE, PROBE_PAGE };

/* Releases `data` and commits the output. Complains and returns false if anything could not be written. */
bool save_html(enum page page, json_t *data, struct output *output);
