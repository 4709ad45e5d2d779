/* What decides whether the Khronos loader takes a layer. */
#include "os/windows/system.h"

#include <errno.h>
#include <wchar.h>

/* The loader reads the variable in the system's code page, cuts it at semicolons, and takes no long path. */
static bool suits_loader(const wchar_t *folder) {
    enum { ROOM_FOR_NAME = 32 };
    char text[MAX_PATH - ROOM_FOR_NAME];
    wchar_t back[MAX_PATH];
    return WideCharToMultiByte(CP_ACP, 0, folder, -1, text, sizeof text, NULL, NULL) &&
           MultiByteToWideChar(CP_ACP, 0, text, -1, back, MAX_PATH) && !wcscmp(back, folder) && !wcschr(folder, L';');
}

int fy_layer_folder(char folder[FY_PATH_BYTES]) {
    wchar_t path[FY_PATH_BYTES];
    DWORD length = GetModuleFileNameW(NULL, path, FY_PATH_BYTES);
    wchar_t *last = length && length < FY_PATH_BYTES ? wcsrchr(path, L'\\') : NULL;
    if (!last)
        return ENAMETOOLONG;
    *last = L'\0';
    if (suits_loader(path))
        return fy_narrow(path, folder, FY_PATH_BYTES);
    /* A volume need not have short names. */
    wchar_t short_path[MAX_PATH];
    length = GetShortPathNameW(path, short_path, MAX_PATH);
    return length && length < MAX_PATH && suits_loader(short_path) ? fy_narrow(short_path, folder, FY_PATH_BYTES)
                                                                   : EILSEQ;
}

bool fy_is_elevated(void) {
    union {
        TOKEN_MANDATORY_LABEL label;
        char room[sizeof(TOKEN_MANDATORY_LABEL) + SECURITY_MAX_SID_SIZE];
    } level;
    HANDLE token;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token))
        return false;
    bool is_known = GetTokenInformation(token, TokenIntegrityLevel, &level, sizeof level, &(DWORD){0});
    CloseHandle(token);
    return is_known && *GetSidSubAuthority(level.label.Label.Sid, 0) > SECURITY_MANDATORY_MEDIUM_RID;
}

const char *fy_preload_obstacle(const char *name) {
    char path[FY_PATH_BYTES];
    wchar_t wide[FY_PATH_BYTES];
    DWORD type;
    bool is_32_bit = fy_find_program(name, path) && fy_widen(path, wide, FY_PATH_BYTES) == 0 &&
                     GetBinaryTypeW(wide, &type) && type == SCS_32BIT_BINARY;
    return is_32_bit ? "the program is 32-bit, and the layers are 64-bit" : NULL;
}
