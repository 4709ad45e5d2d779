/* The folder that a file lies in, which other processes may be writing to as well. */
#pragma once

#include "base/error.h"

/* Creates the folders above `path`. One that cannot be made shows when it is used. */
void fy_folder_make(const char *path);

/* Makes the folder and locks it, for reading a file there and replacing it. Links are followed. It fails only if
 * another holder keeps the lock for seconds. A folder that cannot be opened or locked goes without. */
ferry_status fy_folder_lock(const char *path, int *lock, ferry_error *err);
void fy_folder_unlock(int lock);
