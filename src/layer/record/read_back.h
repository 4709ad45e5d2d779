/* A trace does not show whether a kernel stores to an argument that is not const. So where a program keeps writing the
 * same bytes to one place with launches in between, the recorder now and then reads that place just before the write.
 */
#pragma once

#include "layer/record/digest.h"

/* Call after each write that succeeded. */
void fy_read_back_note_write(const struct fy_place *place, struct fy_digest digest);
void fy_read_back_note_launch(void);
void fy_read_back_count_user_events(int change); /* that have no status yet */
void fy_read_back_forget(const void *memory);

/* Call before a write, whose record has its type and place. If the place is due, it enqueues a read of it, and returns
 * the event and memory from malloc, packed like `rows`. Otherwise it returns NULL. */
cl_event fy_read_back_start(cl_command_queue queue, const struct fy_command_record *write, const cl_event *wait_list,
                            const struct fy_rows *rows, void **copy);
