/* The command's children. A program runs so that, to its parent, the command looks like the program itself. */
#include "os/windows/tool/tool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* Closing it ends its process. That one's children are not in it, and may outlive the command as they would the
 * program. */
static HANDLE make_job(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK};
    HANDLE job = CreateJobObjectW(NULL, NULL);
    if (!job || SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
        return job;
    CloseHandle(job);
    return NULL;
}

/* The child is suspended. */
static int start(const wchar_t *path, wchar_t *line, STARTUPINFOW startup, PROCESS_INFORMATION *child) {
    if (CreateProcessW(path, line, NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &startup, child))
        return 0;
    switch (GetLastError()) {
    case ERROR_BAD_EXE_FORMAT:
    case ERROR_EXE_MACHINE_TYPE_MISMATCH:
        return ENOEXEC;
    case 740: /* ERROR_ELEVATION_REQUIRED, which older headers lack */
        return EPERM;
    default:
        return fy_last_errno();
    }
}

static DWORD finish(const PROCESS_INFORMATION *child) {
    DWORD exit_code = EXIT_FAILURE;
    HANDLE job = make_job();
    if (job)
        AssignProcessToJobObject(job, child->hProcess);
    ResumeThread(child->hThread);
    CloseHandle(child->hThread);
    WaitForSingleObject(child->hProcess, INFINITE);
    GetExitCodeProcess(child->hProcess, &exit_code);
    CloseHandle(child->hProcess);
    if (job)
        CloseHandle(job);
    return exit_code;
}

/* ---- The program ---- */

/* The command's own line from `words` on. Each program cuts its line into arguments by rules of its own, so only the
 * unchanged text is sure to mean the same. Our options are skipped by the C library's rules. */
static const wchar_t *line_of(char **words) {
    int skipped = __argc;
    while (*words++)
        skipped--;
    const wchar_t *at = GetCommandLineW();
    for (int i = 0; i < skipped; i++, at += wcsspn(at, L" \t")) {
        bool is_quoted = false;
        for (bool is_escaped = false; *at && (is_quoted || !wcschr(L" \t", *at)); at++) {
            is_quoted ^= *at == L'"' && !is_escaped;
            is_escaped = *at == L'\\' && !is_escaped && i > 0; /* the first word has no escapes */
        }
    }
    return at;
}

static atomic_bool is_running, was_interrupted; /* relaxed: they guard no data */

/* The console sends the event to the program too, which decides. Afterwards it ends the command, unless the program got
 * one: people press Ctrl-C more than once. */
static BOOL WINAPI on_console_event(DWORD event) {
    if (atomic_load_explicit(&is_running, memory_order_relaxed))
        atomic_store_explicit(&was_interrupted, true, memory_order_relaxed);
    if (!atomic_load_explicit(&was_interrupted, memory_order_relaxed))
        return FALSE;
    /* When the window closes, a return would end the command, and cut short the seconds that the program has. */
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    return TRUE;
}

/* Or the other end of a pipe would not see the program close it. */
static void drop_standard_files(void) {
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
    HANDLE error = GetStdHandle(STD_ERROR_HANDLE);
    if (GetFileType(input) == FILE_TYPE_PIPE && input != error && input != output)
        (void)freopen("NUL", "r", stdin);
    if (GetFileType(output) == FILE_TYPE_PIPE && output != error && input != output)
        (void)freopen("NUL", "w", stdout);
}

/* A process that an exception ends has that as its exit code. Returns Linux's number, which a trace has. */
static int signal_for(DWORD exit_code) {
    enum { INTERRUPT = 2, ILLEGAL = 4, ABORT = 6, BUS = 7, ARITHMETIC = 8, SEGMENTATION = 11 };
    switch (exit_code) {
    case STATUS_CONTROL_C_EXIT:
        return INTERRUPT;
    case STATUS_ACCESS_VIOLATION:
    case STATUS_GUARD_PAGE_VIOLATION:
    case STATUS_STACK_OVERFLOW:
        return SEGMENTATION;
    case STATUS_IN_PAGE_ERROR:
    case STATUS_DATATYPE_MISALIGNMENT:
        return BUS;
    case STATUS_ILLEGAL_INSTRUCTION:
    case STATUS_PRIVILEGED_INSTRUCTION:
        return ILLEGAL;
    case STATUS_BREAKPOINT:
    case STATUS_STACK_BUFFER_OVERRUN: /* also abort, in the Universal C Runtime */
    case STATUS_INVALID_CRUNTIME_PARAMETER:
    case 0xC0000374: /* a damaged heap */
    case 0xE06D7363: /* a C++ exception of Microsoft's compiler */
        return ABORT;
    default:
        return exit_code >= STATUS_FLOAT_DENORMAL_OPERAND && exit_code <= STATUS_INTEGER_OVERFLOW ? ARITHMETIC : 0;
    }
}

/* Windows hands such a file's line to cmd.exe, which strips the outer quotes of a line that begins with one. It adds a
 * pair for that only if the line alone names the file. Wine always does. */
static bool is_batch_file(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && (_stricmp(ending, ".bat") == 0 || _stricmp(ending, ".cmd") == 0);
}

struct fy_child fy_run_program(char **words) {
    char path[FY_PATH_BYTES];
    wchar_t wide_path[FY_PATH_BYTES];
    if (!fy_find_program(words[0], path) || fy_widen(path, wide_path, FY_PATH_BYTES) != 0)
        return (struct fy_child){ENOENT, FY_EXIT_NOT_FOUND, 0};
    /* It gets what the command got: the window's settings, and the C library's descriptors. */
    STARTUPINFOW startup;
    GetStartupInfoW(&startup);
    PROCESS_INFORMATION child;
    wchar_t *line = _wcsdup(line_of(words));
    fy_console_restore();
    atomic_store_explicit(&is_running, true, memory_order_relaxed);
    SetConsoleCtrlHandler(on_console_event, TRUE);
    int cause = line ? start(is_batch_file(path) ? NULL : wide_path, line, startup, &child) : ENOMEM;
    free(line);
    DWORD exit_code = FY_EXIT_CANNOT_RUN;
    if (!cause) {
        drop_standard_files();
        exit_code = finish(&child);
    }
    atomic_store_explicit(&is_running, false, memory_order_relaxed);
    /* The event may reach the command's handler only after the program has died of it. */
    if (exit_code == STATUS_CONTROL_C_EXIT)
        atomic_store_explicit(&was_interrupted, true, memory_order_relaxed);
    fy_console_prepare();
    return (struct fy_child){cause, (int)exit_code, signal_for(exit_code)};
}

/* A missing standard handle stays missing, whatever is opened. */
void fy_reserve_standard_files(void) {}

/* A program's signal always comes with an exit code here, which says more. */
int fy_die_of_signal(int number) {
    return 128 + number;
}

/* ---- Work in a process of its own: the command starts itself, and shares the job through a channel ---- */

#define JOB_VARIABLE "CLFERRY_ISOLATED_JOB"
#define JOB_WORD L"--isolated-job"

typedef void job_function(const void *argument, void *result);

struct job {
    uintptr_t function; /* its distance from fy_run_isolated, since the new process may be loaded elsewhere */
    size_t result_offset;
    bool is_done;
    max_align_t argument[];
};

bool fy_run_isolated(job_function *run, const void *argument, size_t argument_bytes, void *result,
                     size_t result_bytes) {
    size_t result_offset = sizeof(struct job) + argument_bytes + -argument_bytes % sizeof(max_align_t);
    size_t bytes = result_offset + result_bytes;
    wchar_t path[FY_PATH_BYTES];
    struct fy_channel channel;
    DWORD length = GetModuleFileNameW(NULL, path, FY_PATH_BYTES);
    if (!length || length >= FY_PATH_BYTES ||
        !fy_channel_open((struct fy_channel_params){JOB_VARIABLE, bytes, bytes, bytes}, &channel))
        return false;
    struct job *job = channel.start;
    job->function = (uintptr_t)run - (uintptr_t)fy_run_isolated;
    job->result_offset = result_offset;
    memcpy(job->argument, argument, argument_bytes);
    wchar_t line[] = L"clferry " JOB_WORD;
    PROCESS_INFORMATION child;
    bool is_done = start(path, line, (STARTUPINFOW){.cb = sizeof(STARTUPINFOW)}, &child) == 0 && finish(&child) == 0 &&
                   job->is_done;
    if (is_done)
        memcpy(result, (char *)job + result_offset, result_bytes);
    fy_channel_close(&channel);
    fy_setenv(JOB_VARIABLE, NULL);
    return is_done;
}

void fy_serve_if_isolated(int count, wchar_t **words) {
    struct job *job = count == 2 && !wcscmp(words[1], JOB_WORD) ? fy_channel_map(JOB_VARIABLE, sizeof *job) : NULL;
    if (!job)
        return;
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX); /* a dialog would hold up the report */
    job_function *run =
        (job_function *)((uintptr_t)fy_run_isolated + job->function); /* NOLINT(performance-no-int-to-ptr) */
    run(job->argument, (char *)job + job->result_offset);
    job->is_done = true;
    TerminateProcess(GetCurrentProcess(), 0); /* without the driver's exit handlers */
}
