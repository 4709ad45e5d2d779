#include "os/windows/tool/tool.h"

static const DWORD streams[2] = {STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};

/* The console is the shell's too, so it gets its settings back. */
static struct {
    UINT code_page;
    DWORD modes[2];
    bool has_handler;
} before;

void fy_console_restore(void) {
    if (before.code_page)
        SetConsoleOutputCP(before.code_page);
    for (size_t i = 0; i < 2; i++)
        if (before.modes[i])
            SetConsoleMode(GetStdHandle(streams[i]), before.modes[i]);
}

static BOOL WINAPI on_interrupt(DWORD event) {
    (void)event;
    fy_console_restore();
    return FALSE;
}

void fy_console_prepare(void) {
    before.code_page = GetConsoleOutputCP();
    for (size_t i = 0; i < 2; i++)
        GetConsoleMode(GetStdHandle(streams[i]), &before.modes[i]);
    if (!before.has_handler)
        before.has_handler = SetConsoleCtrlHandler(on_interrupt, TRUE);
    SetConsoleOutputCP(CP_UTF8);
    for (size_t i = 0; i < 2; i++)
        if (before.modes[i])
            SetConsoleMode(GetStdHandle(streams[i]), before.modes[i] | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}
