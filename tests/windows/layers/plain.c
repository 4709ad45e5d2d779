/* A program without OpenCL, which shows what it was started with. The first argument says what it does. */
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

/* As a line of JSON. */
static void print_text(const wchar_t *text) {
    putchar('"');
    for (; *text; text++)
        printf("\\u%04x", *text);
    puts("\"");
}

static HANDLE interrupted;

static BOOL WINAPI note_interruption(DWORD event) {
    return event == CTRL_C_EVENT && SetEvent(interrupted);
}

/* It presses Ctrl-C for all processes of its console. */
static int interrupt(BOOL goes_on) {
    interrupted = CreateEventW(NULL, TRUE, FALSE, NULL);
    if (!SetConsoleCtrlHandler(note_interruption, TRUE) || !GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0))
        return 99;
    WaitForSingleObject(interrupted, INFINITE);
    Sleep(300); /* for a command that would die of it */
    return goes_on ? 7 : (int)STATUS_CONTROL_C_EXIT;
}

/* Runs the rest of the line, and prints all 32 bits of its exit code. */
static int start(DWORD flags) {
    STARTUPINFOW startup = {.cb = sizeof startup,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                            .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                            .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION child;
    DWORD code;
    SetConsoleCtrlHandler(NULL, FALSE);
    if (!CreateProcessW(NULL, wcsstr(GetCommandLineW(), L" -- ") + 4, NULL, NULL, TRUE, flags, NULL, NULL, &startup,
                        &child) ||
        WaitForSingleObject(child.hProcess, INFINITE) != WAIT_OBJECT_0 || !GetExitCodeProcess(child.hProcess, &code))
        return 99;
    printf("exit code %lX\n", code);
    return 0;
}

int wmain(int count, wchar_t **words) {
    const wchar_t *task = count > 1 ? words[1] : L"";
    wchar_t value[4096] = L"";
    if (!wcscmp(task, L"arguments")) {
        for (int i = 2; i < count; i++)
            print_text(words[i]);
    } else if (!wcscmp(task, L"variable")) {
        GetEnvironmentVariableW(words[2], value, sizeof value / sizeof *value);
        print_text(value);
    } else if (!wcscmp(task, L"copy")) {
        for (int byte; (byte = getchar()) != EOF;)
            putchar(byte), fputc(byte, stderr);
    } else if (!wcscmp(task, L"exit")) {
        return (int)wcstoul(words[2], NULL, 16);
    } else if (!wcscmp(task, L"wait")) {
        puts("waiting");
        fflush(stdout);
        Sleep(INFINITE);
    } else if (!wcscmp(task, L"interrupt")) {
        return interrupt(count > 2);
    } else if (!wcscmp(task, L"start") || !wcscmp(task, L"start-in-console")) {
        return start(wcscmp(task, L"start") ? CREATE_NO_WINDOW : 0);
    } else {
        return 99;
    }
    return 0;
}
