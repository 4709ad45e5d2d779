/* Starts a program so that it and its children load one of our layers. */
#pragma once

#include "cli/command.h"

/* Sets the environment up for the layer with this file name. Complains and returns false on failure, and also for an
 * invalid CLFERRY_ variable, which the layer could only ignore. */
bool attach_layer(const char *layer, const struct arguments *arguments);

/* What to say if no process turns out to start the layer. Call it first: the program may remove or replace its file. */
const char *why_unattached(const struct arguments *arguments);

/* fy_run_program, with a complaint if the program does not start. */
struct fy_child launch_program(const struct arguments *arguments);

/* False if it did not start, and if it is a wrapper such as a shell or env that could not start the real one. */
bool has_program_run(struct fy_child child, bool has_attached);

/* The command's exit status: the program's, unless that succeeded and the command has failed. It may not return. */
int pass_status_on(struct fy_child child, bool has_command_succeeded);
