/* A signal does not say whether it was sent to the command alone, or to its process group and so to the program as
 * well. An idle process in the group can tell: it gets only the second kind. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct fy_group_monitor {
    pid_t pid;
    int socket;
};

/* Call with all signals blocked. `words` are the last of the command's own arguments. */
struct fy_group_monitor fy_group_monitor_start(char **words);
void fy_group_monitor_stop(struct fy_group_monitor monitor);

/* Whether the monitor has this signal pending, which it then clears. False if the monitor could not start. */
bool fy_group_got_signal(struct fy_group_monitor monitor, int number);
