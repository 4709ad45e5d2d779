/* The functions that change a process as its records are replayed. Each file calls only those listed above it. */
#pragma once

#include "doctor/replay/process.h"

/* ---- stacks.c ---- */

void fy_stack_add_frame(struct fy_process *process, const struct fy_record *record);

/* ---- steady_state.c ---- */

/* Note a call before its time is added to the diagnosis, and a command after its call. */
void fy_round_note_call(struct fy_process *process, const struct fy_call *call);
void fy_round_note_command(struct fy_process *process, const struct fy_command *command, enum fy_activity activity,
                           bool is_first_launch);
void fy_round_note_execution(struct fy_process *process, uint64_t command, const struct fy_interval *interval);
void fy_rounds_end(struct fy_process *process);

/* ---- forecast_waits.c: adds to the diagnosis what `clferry run` would save outside a transfer's own call ---- */

/* A command follows its call. `expected` is how long it should keep the device or the bus busy, or 0 if unknown. */
void fy_waits_note_call(struct fy_process *process, const struct fy_call *call, enum fy_activity activity);
void fy_waits_note_command(struct fy_process *process, const struct fy_command *command, double expected);

/* For a non-blocking transfer that `run` would speed up, and for a read that it would pin. */
void fy_waits_note_gain(struct fy_process *process, double seconds, double gain);
void fy_waits_note_result(struct fy_process *process, const struct fy_device_facts *device, uint64_t bytes);
void fy_waits_end_batch(struct fy_process *process);

/* ---- forecast.c: adds the rest ---- */

/* A command needs its `seconds`. `is_pinned` is about a new object's contents. A release follows its object's end. */
void fy_forecast_command(struct fy_process *process, const struct fy_command *command, bool is_behind_work);
void fy_forecast_memory(struct fy_process *process, struct fy_memory *memory, const struct fy_memory_record *record,
                        bool is_pinned);
void fy_forecast_memory_end(struct fy_process *process, const struct fy_memory *root);
void fy_forecast_release(struct fy_process *process, const struct fy_call *call);
void fy_forecast_faults(struct fy_process *process, const struct fy_page_faults_record *record);
void fy_forecast_array_end(struct fy_process *process, const struct fy_array_end_record *record);
void fy_forecast_end(struct fy_process *process);

/* ---- timing.c: splits the host's time by what it was spent on or waiting for, and feeds the timeline ---- */

/* Finish completes the diagnosis's times, and frees `timing`. */
struct fy_timing *fy_timing_create(const struct fy_interval_sink *sink);
void fy_timing_finish(struct fy_timing *timing, struct fy_diagnosis *diagnosis);

void fy_time_call(struct fy_process *process, const struct fy_call *call, enum fy_activity activity, const char *name,
                  uint64_t bytes);
void fy_time_command(struct fy_process *process, struct fy_command *command); /* also sets its `seconds` */
void fy_time_wait(struct fy_process *process, const struct fy_wait_record *record);
void fy_time_on_device(struct fy_process *process, const struct fy_times_record *times);

/* ---- host_memory.c ---- */

void fy_host_note_command(struct fy_process *process, const struct fy_command *command);
void fy_host_note_finish(struct fy_process *process, uint64_t thread, const struct fy_queue *queue);
void fy_host_note_free(struct fy_process *process, uint64_t start, uint64_t bytes);

/* From now on the program could know that the commands up to `clock` have ended, without having waited. */
void fy_assume_complete(struct fy_process *process, const struct fy_clock *clock);

/* ---- memory.c ---- */

/* Fills in a new object. `parent` may be NULL. */
void fy_memory_begin(struct fy_process *process, struct fy_memory *memory, const struct fy_memory_record *record,
                     const struct fy_memory *parent);

/* Call after its last release. A root that nothing uses any more goes to the process's `ended` list. */
void fy_memory_end(struct fy_process *process, struct fy_memory *memory);

bool fy_host_is_pinned(struct fy_process *process, const struct fy_extent *host);

/* For a memory object that the trace does not describe, as one from clCreateBufferNV. */
void fy_unpin_host(struct fy_process *process, uint64_t owner);

/* Begin also takes a map of an unknown object. End returns the mapping for the caller to free, or NULL. */
void fy_mapping_begin(struct fy_process *process, const struct fy_command *command);
struct fy_mapping *fy_mapping_end(struct fy_process *process, struct fy_memory *memory, uint64_t host);

/* ---- released.c ---- */

/* Call add before the object ends, and forget when the handle is known to be an object again. */
void fy_released_add(struct fy_process *process, enum fy_handle_type type, const struct fy_object *object,
                     const struct fy_call *release);
void fy_released_forget(struct fy_process *process, enum fy_handle_type type, uint64_t handle);

/* ---- objects.c ---- */

/* A struct of `bytes` that begins with an fy_object, and is otherwise zeroed. NULL if too many are alive. */
void *fy_object_add(struct fy_process *process, enum fy_handle_type type, uint64_t handle, uint64_t stack,
                    size_t bytes);
void fy_objects_end(struct fy_process *process);

void fy_replay_queue(struct fy_process *process, const struct fy_queue_record *record);
struct fy_memory *fy_replay_memory(struct fy_process *process, const struct fy_memory_record *record);
void fy_replay_program(struct fy_process *process, const struct fy_program_record *record);
void fy_replay_kernel(struct fy_process *process, const struct fy_record *record);
void fy_replay_argument(struct fy_process *process, const struct fy_argument_record *record);

/* Takes the record if it only describes an object that is older than the recording. */
bool fy_replay_earlier(struct fy_process *process, const struct fy_record *record);

void fy_replay_handle(struct fy_process *process, const struct fy_handle_record *record);

/* ---- events.c ---- */

/* Enter sets the command's `before` and `stamp`. Leave makes its queue, its event and the host depend on it. */
void fy_order_enter(struct fy_process *process, struct fy_command *command);
void fy_order_leave(struct fy_process *process, const struct fy_command *command);

void fy_replay_event(struct fy_process *process, const struct fy_handle_record *record);
void fy_replay_unfinished(struct fy_process *process, const struct fy_record *record);
void fy_replay_wait(struct fy_process *process, const struct fy_wait_record *record);

/* ---- commands.c: in two steps, so that the caller can see a command beside the state that it meets ---- */

/* Fills in `command`. False if the call failed or its queue is unknown; otherwise apply must follow. */
bool fy_command_resolve(struct fy_process *process, const struct fy_command_record *record, struct fy_command *command);
void fy_command_apply(struct fy_process *process, struct fy_command *command);

/* ---- replay.c ---- */

/* Takes any record, but only counts a command. Returns the memory object that it created, if any. */
struct fy_memory *fy_replay(struct fy_process *process, const struct fy_record *record);

/* Call exit after a process's last record, and reset once its objects have ended. */
void fy_replay_exit(struct fy_process *process, bool is_whole);
void fy_process_reset(struct fy_process *process);
