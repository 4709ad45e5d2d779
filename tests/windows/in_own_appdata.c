/* Runs the rest of its command line with the current folder as LOCALAPPDATA, which Wine takes from no Linux parent. */
#include <wchar.h>
#include <windows.h>

int main(void) {
    wchar_t folder[4096];
    wchar_t *rest = wcsstr(GetCommandLineW(), L" -- ");
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    DWORD status;
    if (!rest || !GetCurrentDirectoryW(sizeof folder / sizeof *folder, folder) ||
        !SetEnvironmentVariableW(L"LOCALAPPDATA", folder) ||
        !CreateProcessW(NULL, rest + 4, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child) ||
        WaitForSingleObject(child.hProcess, INFINITE) != WAIT_OBJECT_0 || !GetExitCodeProcess(child.hProcess, &status))
        return 99;
    return (int)status;
}
