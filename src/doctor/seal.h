/* Joins the logs of a run into a trace that needs nothing of this machine: with names for its addresses, and with
 * measurements of its devices. */
#pragma once

#include "core/device.h"
#include "trace/format.h"

#include <stdio.h>

struct fy_sealing {
    const char *folder, *command;
    struct fy_run_record run;

    /* NULL if there is no such device here. */
    ferry_device *(*open)(const char *name, const char *platform, const char *driver);
};

/* Errors in writing show on the file. */
void fy_seal(const struct fy_sealing *sealing, FILE *trace);
