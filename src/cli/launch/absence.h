/* Why no process started the layer. The command finds that out from the program's file, with no help from inside. */
#pragma once

#include "cli/command.h"

/* Call before the program starts, since it may remove or replace its file. */
const char *cause_of_absence(const struct arguments *arguments);
