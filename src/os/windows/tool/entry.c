/* The command starts here, so that `main` gets its arguments in UTF-8, and a console that shows UTF-8 and colours. */
#include "os/windows/system.h"

#include <stdlib.h>

int main(int count, char **words);

static const DWORD streams[2] = {STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};

/* The console is the shell's too, so it gets its settings back. */
static struct {
    UINT code_page;
    DWORD modes[2];
} before;

static void restore_console(void) {
    if (before.code_page)
        SetConsoleOutputCP(before.code_page);
    for (size_t i = 0; i < 2; i++)
        if (before.modes[i])
            SetConsoleMode(GetStdHandle(streams[i]), before.modes[i]);
}

static BOOL WINAPI on_interrupt(DWORD event) {
    (void)event;
    restore_console();
    return FALSE;
}

static void prepare_console(void) {
    before.code_page = GetConsoleOutputCP();
    for (size_t i = 0; i < 2; i++)
        GetConsoleMode(GetStdHandle(streams[i]), &before.modes[i]);
    SetConsoleCtrlHandler(on_interrupt, TRUE);
    SetConsoleOutputCP(CP_UTF8);
    for (size_t i = 0; i < 2; i++)
        if (before.modes[i])
            SetConsoleMode(GetStdHandle(streams[i]), before.modes[i] | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

int wmain(int count, wchar_t **wide_words) {
    static char **words;
    bool is_converted = (words = calloc((size_t)count + 1, sizeof *words));
    for (int i = 0; is_converted && i < count; i++)
        is_converted = (words[i] = fy_narrow_copy(wide_words[i]));
    if (!is_converted) {
        fputs("clferry: out of memory\n", stderr);
        return EXIT_FAILURE;
    }
    prepare_console();
    int status = main(count, words);
    restore_console();
    return status;
}
