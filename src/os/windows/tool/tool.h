/* What the files of this folder share. */
#pragma once

#include "os/windows/system.h"

/* Has the console show UTF-8 and colours, and gives it back the settings that it had before. */
void fy_console_prepare(void);
void fy_console_restore(void);

/* In the process that fy_run_isolated starts, does its work and exits. */
void fy_serve_if_isolated(int count, wchar_t **words);
