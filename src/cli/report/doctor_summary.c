#include "base/text.h"
#include "cli/report/doctor.h"
#include "cli/report/output.h"

#include <inttypes.h>

/* If transfers take less than this share of the time, even the best fix would hardly be noticed. */
#define NOTABLE_SHARE 0.1

static void describe_loss(const struct fy_loss_record *loss, char *text, size_t capacity) {
    char when[48] = "";
    char why[128] = "for lack of disk space or at the limit of a trace's size";
    if (loss->time)
        snprintf(when, sizeof when, "after %s, ", duration((double)loss->time * 1e-9).text);
    if (loss->cause == FY_LOST_TO_LIMIT)
        snprintf(why, sizeof why, "at its limit of %s (see --max-trace and ulimit -f)",
                 fy_format_size(loss->limit_bytes).text);
    else if (loss->cause == FY_LOST_TO_MEMORY)
        snprintf(why, sizeof why, "since a process ran out of memory or address space");
    else if (loss->cause == FY_LOST_TO_STALL)
        snprintf(why, sizeof why, "since a thread stayed in the recorder, as when a signal handler calls exit");
    snprintf(text, capacity, "Recording stopped early, %s%s.", when, why);
}

static void add_notes(const struct fy_diagnosis *diagnosis, struct summary *summary) {
    const struct fy_caveats *caveats = &diagnosis->caveats;
    bool is_unmeasured = false;
    for (size_t i = 0; i < diagnosis->device_count; i++)
        is_unmeasured |= !diagnosis->devices[i]->cost_count;
    size_t savings = 0;
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        savings += diagnosis->findings[i].seconds > 0 && !diagnosis->findings[i].is_trivial;
    const struct {
        bool applies;
        const char *text;
    } notes[] = {
        {caveats->is_cut, "The trace is cut short; this is a report of what is there."},
        {caveats->lost_records, summary->loss},
        {caveats->has_unseen_commands, "The program may use an extension's commands, which are not recorded, so order "
                                       "and contents were not checked."},
        {caveats->ended_in_a_wait, "The program was ended while it waited for the device; that counts as waiting."},
        {caveats->lost_objects, "Too many objects were alive to follow them all."},
        {caveats->lacks_qualifiers, "Some kernels came from binaries or OpenCL 1.1 and do not tell which arguments are "
                                    "const, so less is known of what they write."},
        {caveats->lacks_profiling, "A queue is older than the recording and has no profiling, so its commands are "
                                   "estimated, and are not on the device's timeline."},
        {caveats->was_sampled && !caveats->lacks_profiling,
         "Commands came too fast to time them all; the rest are estimated, and are not on the device's timeline."},
        {savings > 1, "Savings overlap where two findings concern the same calls."},
        {diagnosis->seconds[FY_COMPILING] > diagnosis->total_seconds * NOTABLE_SHARE &&
             fy_has_steady_state(diagnosis) &&
             diagnosis->steady.seconds[FY_COMPILING] < diagnosis->seconds[FY_COMPILING] / 2,
         "The doctor adds a build option, so the driver's cache may have missed kernels that it has."},
        {diagnosis->run.is_on_windows && diagnosis->calls,
         "On Windows, malloc and free are not seen, so most cases of freed-in-flight and host-overrun are missed."},
        {is_unmeasured, "A device could not be measured after the run, so savings on it are not estimated."},
        {diagnosis->run.wall && !diagnosis->run.has_hashes, "Hashing was off, so contents were not checked."},
    };
    for (size_t i = 0; i < FY_COUNT(notes); i++)
        if (notes[i].applies)
            summary->notes[summary->note_count++] = notes[i].text;
}

struct sentence {
    char text[224];
};

/* Without a steady state, a small share may only mean a slow start, and clears nothing. */
static struct sentence judge_transfers(const struct fy_diagnosis *diagnosis) {
    struct sentence sentence;
    bool is_steady = fy_has_steady_state(diagnosis);
    const double *seconds = is_steady ? diagnosis->steady.seconds : diagnosis->seconds;
    double total = fy_working_seconds(diagnosis);
    double share = total > 0 ? (seconds[FY_MOVING] + seconds[FY_ALLOCATING]) / total : 0;
    if (is_steady)
        snprintf(sentence.text, sizeof sentence.text,
                 "%s %.0f%% of the steady state (%" PRIu64 " rounds in %s, without start-up and first launches).",
                 share < NOTABLE_SHARE ? "Transfers are not the problem: with allocation they take"
                                       : "Transfers and allocation take",
                 100 * share, diagnosis->steady.rounds, duration(diagnosis->steady.wall_seconds).text);
    else
        snprintf(sentence.text, sizeof sentence.text,
                 "Transfers and allocation take %.0f%% of the time outside compiling. That includes start-up and first "
                 "launches; repeat the work to see its steady state.",
                 100 * share);
    return sentence;
}

static void give_verdict(const struct fy_diagnosis *diagnosis, struct summary *summary) {
    double total = diagnosis->total_seconds;
    double gain = diagnosis->run_gain_seconds;
    char gain_text[96] = "`clferry run` would gain nothing here.";
    if (gain >= 1e-3)
        snprintf(gain_text, sizeof gain_text, "`clferry run` would save about %s (%.0f%%) with no change.",
                 duration(gain).text, gain < total ? 100 * gain / total : 100);
    if (!diagnosis->calls)
        snprintf(summary->verdict, sizeof summary->verdict, "The program made no OpenCL call that was seen.");
    else
        snprintf(summary->verdict, sizeof summary->verdict, "%s %s", judge_transfers(diagnosis).text, gain_text);
}

static const char *name_cause(const struct fy_run_record *run) {
    if (!run->is_on_windows)
        return strsignal((int)fy_signal_of(run));
    switch (run->signal) {
    case FY_SIGSEGV:
        return run->exit_status == 0xC00000FD ? "Stack overflow" : "Access violation";
    case FY_SIGBUS:
        return "Page or alignment fault";
    case FY_SIGILL:
        return "Illegal instruction";
    case FY_SIGFPE:
        return "Arithmetic error";
    case FY_SIGABRT:
        return "Aborted";
    default:
        return "Ctrl-C";
    }
}

static void describe_abnormal_end(const struct fy_diagnosis *diagnosis, char *text, size_t capacity) {
    const struct fy_ending *ending = &diagnosis->ending;
    const struct fy_run_record *run = &diagnosis->run;
    const struct fy_last_call *last = fy_last_call_of(ending);
    char who[128] = "The program";
    char how[96] = "";
    if (diagnosis->processes > 1 && last)
        snprintf(who, sizeof who, "Process %" PRIu64 " (%.60s)", ending->pid, ending->process);
    if (fy_signal_of(run))
        snprintf(how, sizeof how, " (%s%.32s)", run->signal ? "" : "going by the exit status: ", name_cause(run));
    if (!last || !last->is_unfinished)
        snprintf(text, capacity, "The program %s%s%s.", ending->kind == FY_CRASHED ? "crashed" : "was stopped", how,
                 last && !diagnosis->caveats.is_cut && !diagnosis->caveats.lost_records ? " outside any recorded call"
                                                                                        : "");
    else if (ending->kind == FY_CRASHED)
        snprintf(text, capacity, "%s crashed%s during %.60s.", who, how, last->function);
    else if (ending->kind == FY_HUNG)
        snprintf(text, capacity, "%s seems to hang: %.60s had not returned after %s, when the run was ended%s.", who,
                 last->function, duration(fy_seconds_of(run->wall - last->start)).text, how);
    else if (run->signal)
        snprintf(text, capacity, "%s was stopped%s while %.60s had not returned.", who, how, last->function);
    else
        snprintf(text, capacity, "%s never returned from %.60s: it crashed, hung or was ended there.", who,
                 last->function);
}

void summarize(const struct fy_diagnosis *diagnosis, struct summary *summary) {
    *summary = (struct summary){.ending = "ended in an unknown way"};
    const struct fy_run_record *run = &diagnosis->run;
    if (run->is_on_windows && run->signal)
        snprintf(summary->ending, sizeof summary->ending, "was ended with status 0x%08" PRIX64 " (%.24s)",
                 run->exit_status, name_cause(run));
    else if (run->is_on_windows && run->exit_status > INT32_MAX)
        snprintf(summary->ending, sizeof summary->ending, "exited with status 0x%08" PRIX64, run->exit_status);
    else if (run->signal)
        snprintf(summary->ending, sizeof summary->ending, "was ended by signal %" PRIu64 " (%.24s)", run->signal,
                 strsignal((int)run->signal));
    else if (run->wall)
        snprintf(summary->ending, sizeof summary->ending, "exited with status %" PRIu64, run->exit_status);
    describe_loss(&diagnosis->loss, summary->loss, sizeof summary->loss);
    add_notes(diagnosis, summary);
    give_verdict(diagnosis, summary);
    if (diagnosis->ending.kind != FY_ENDED_NORMALLY)
        describe_abnormal_end(diagnosis, summary->abnormal_end, sizeof summary->abnormal_end);
    /* A program that is meant to run until it is stopped keeps its verdict. */
    bool is_stopped_at_work =
        diagnosis->ending.kind == FY_WAS_STOPPED || (diagnosis->ending.kind == FY_LEFT_A_CALL && run->signal);
    if (diagnosis->calls && *summary->abnormal_end && !is_stopped_at_work)
        snprintf(summary->verdict, sizeof summary->verdict,
                 "The program did not run to its end. Fix that first: its times say little until then.");
}
