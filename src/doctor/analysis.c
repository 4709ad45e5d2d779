/* Reads a trace once, from start to end: replays each record, and shows the rules what it did. */
#include "doctor/ending.h"
#include "doctor/replay/replay.h"
#include "doctor/rules.h"
#include "trace/file.h"

#include <stdlib.h>

#define DECLARE(name) extern const struct fy_rule fy_rule_##name;
FY_FOR_EACH_RULE(DECLARE)

#define LIST(name) &fy_rule_##name,
static const struct fy_rule *const rules[FY_RULES] = {FY_FOR_EACH_RULE(LIST)};

struct fy_analysis {
    struct fy_process process;
    struct fy_check checks[FY_RULES];
    struct fy_history history;
    struct fy_record record;
};

#define RUN_HOOKS(analysis, hook, ...)                                                                \
    for (struct fy_check *check = (analysis)->checks; check < (analysis)->checks + FY_RULES; check++) \
        if (check->rule->hook)                                                                        \
    check->rule->hook(check, ##__VA_ARGS__)

static void set_subject(struct fy_analysis *analysis, const struct fy_memory *memory) {
    for (struct fy_check *check = analysis->checks; check < analysis->checks + FY_RULES; check++)
        check->is_about_image = memory && memory->form == FY_IMAGE;
}

static void free_ended_memory(struct fy_analysis *analysis) {
    for (struct fy_memory *root; (root = analysis->process.ended); free(root)) {
        analysis->process.ended = root->next_ended;
        set_subject(analysis, root);
        RUN_HOOKS(analysis, on_memory_end, root);
        for (size_t i = 0; root->rule_states && i < FY_RULES; i++)
            free(root->rule_states[i]);
        free(root->rule_states);
    }
}

static void end_process(struct fy_analysis *analysis, bool is_whole) {
    struct fy_process *process = &analysis->process;
    fy_replay_exit(process, is_whole);
    set_subject(analysis, NULL);
    RUN_HOOKS(analysis, on_exit);
    fy_ending_note_exit(&analysis->history, process);
    fy_objects_end(process);
    free_ended_memory(analysis);
    for (struct fy_check *check = analysis->checks; check < analysis->checks + FY_RULES; check++) {
        fy_table_clear(&check->table, free);
        memset(check->state, 0, check->rule->state_bytes);
    }
    fy_process_reset(process);
}

static void analyse(struct fy_analysis *analysis, const struct fy_record *record) {
    struct fy_process *process = &analysis->process;
    if (record->kind == FY_RECORD_PROCESS && process->diagnosis->processes)
        end_process(analysis, true);
    if (fy_replay_earlier(process, record))
        return;
    set_subject(analysis, NULL);
    RUN_HOOKS(analysis, on_record, record);
    fy_ending_note_record(&analysis->history, process, record);
    struct fy_memory *created = fy_replay(process, record);
    if (created || record->kind == FY_RECORD_BUILD)
        fy_stack_of(process, record->call.stack)->does_work = true;
    free_ended_memory(analysis);
    if (created) {
        set_subject(analysis, created);
        RUN_HOOKS(analysis, on_memory, &record->memory, created);
    }
    struct fy_command command;
    if (record->kind == FY_RECORD_COMMAND && fy_command_resolve(process, &record->command, &command)) {
        fy_stack_of(process, record->call.stack)->does_work |= command.operation != FY_OP_UNMAP;
        set_subject(analysis, command.access_count ? command.accesses->memory : NULL);
        RUN_HOOKS(analysis, on_command, &command);
        fy_ending_note_command(&analysis->history, &command);
        fy_command_apply(process, &command);
    }
}

struct fy_analysis *fy_analysis_begin(const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis) {
    *diagnosis = (struct fy_diagnosis){.command = ""};
    struct fy_analysis *analysis = fy_allocate(sizeof *analysis);
    analysis->process = (struct fy_process){.diagnosis = diagnosis, .timing = fy_timing_create(sink), .name = ""};
    fy_stack_of(&analysis->process, 0);
    for (size_t i = 0; i < FY_RULES; i++)
        analysis->checks[i] = (struct fy_check){
            .rule = rules[i], .index = i, .process = &analysis->process, .state = fy_allocate(rules[i]->state_bytes)};
    return analysis;
}

void fy_analysis_take(void *user, const uint8_t *records, size_t bytes) {
    struct fy_analysis *analysis = user;
    for (size_t length; (length = fy_record_decode(records, bytes, &analysis->record));
         records += length, bytes -= length)
        analyse(analysis, &analysis->record);
}

void fy_analysis_end(struct fy_analysis *analysis) {
    struct fy_diagnosis *diagnosis = analysis->process.diagnosis;
    end_process(analysis, !diagnosis->caveats.is_cut);
    fy_timing_finish(analysis->process.timing, diagnosis);
    fy_find_wrappers(diagnosis->stacks, diagnosis->stack_count);
    fy_findings_collect(analysis->checks, diagnosis);
    fy_ending_finish(diagnosis);
    for (size_t i = 0; i < FY_RULES; i++)
        free(analysis->checks[i].state);
    free(analysis);
}

ferry_status fy_diagnose(FILE *trace, const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis,
                         ferry_error *err) {
    struct fy_analysis *analysis = fy_analysis_begin(sink, diagnosis);
    struct fy_trace_reader *reader = fy_allocate(sizeof *reader);
    ferry_status status = fy_trace_open(reader, trace, err);
    while (status == FERRY_OK && (status = fy_trace_read(reader, err)) == FERRY_OK &&
           reader->record.kind != FY_RECORD_END)
        analyse(analysis, &reader->record);
    diagnosis->caveats.is_cut = reader->is_cut;
    fy_analysis_end(analysis);
    free(reader);
    return status;
}

void fy_diagnosis_free(struct fy_diagnosis *diagnosis) {
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        free(diagnosis->findings[i].sites);
    for (size_t i = 0; i < diagnosis->stack_count; i++) {
        free(diagnosis->stacks[i]->frames);
        free(diagnosis->stacks[i]);
    }
    for (size_t i = 0; i < diagnosis->device_count; i++) {
        free(diagnosis->devices[i]->costs);
        free(diagnosis->devices[i]);
    }
    free(diagnosis->findings);
    free(diagnosis->stacks);
    free(diagnosis->devices);
    fy_table_clear(&diagnosis->texts, free);
}
