/* Doctor's report as text, as JSON and as a timeline. */
#pragma once

#include "cli/report/json.h"
#include "doctor/diagnosis.h"

/* The sentences that the text and the JSON share. */
struct summary {
    char ending[80], verdict[512], loss[256];
    char abnormal_end[384]; /* "" if the run ended normally */
    const char *notes[16];
    size_t note_count;
};

/* A note may point into `summary`. */
void summarize(const struct fy_diagnosis *diagnosis, struct summary *summary);

/* On standard error. */
void print_diagnosis(const struct fy_diagnosis *diagnosis);

json_t *diagnosis_json(const struct fy_diagnosis *diagnosis);

/* Takes intervals as the analysis finds them: all for Chrome's trace format, and the longest for the page. */
struct timeline;

/* `chrome` may be NULL. */
struct timeline *timeline_begin(FILE *chrome, bool is_for_page);
void timeline_take(void *user, const struct fy_interval *interval);

/* Ends the JSON in the file, and frees the timeline. Returns the page's part. */
json_t *timeline_end(struct timeline *timeline);
