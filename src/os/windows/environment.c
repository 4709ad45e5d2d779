#include "os/windows/system.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Callers do not free a value, so each distinct one is kept. */
struct value {
    struct value *next;
    char *text;
};

static fy_mutex lock = FY_MUTEX_INIT;
static struct value *values;

/* Takes over `text`. */
static const char *intern(char *text) {
    fy_mutex_lock(&lock);
    struct value *value = values;
    while (value && strcmp(value->text, text) != 0)
        value = value->next;
    if (!value && (value = malloc(sizeof *value))) {
        *value = (struct value){values, text};
        values = value;
    } else {
        free(text);
    }
    fy_mutex_unlock(&lock);
    return value ? value->text : NULL;
}

/* Not getenv: each C library has a copy of its own, in a code page that may lack the characters of a user's name. */
const char *fy_getenv(const char *name) {
    wchar_t wide_name[128];
    if (fy_widen(name, wide_name, sizeof wide_name / sizeof *wide_name) != 0)
        return NULL;
    wchar_t *wide = NULL;
    DWORD capacity = 0;
    DWORD length;
    /* With too little room it gives the room that is needed. Another thread may change that. */
    while ((length = GetEnvironmentVariableW(wide_name, wide, capacity)) > capacity) {
        free(wide);
        if (!(wide = calloc(capacity = length, sizeof *wide)))
            return NULL;
    }
    char *text = wide ? fy_narrow_copy(wide) : NULL;
    free(wide);
    return text ? intern(text) : NULL;
}

static bool is_absolute(const char *path) {
    bool has_drive = isalpha((unsigned char)path[0]) && path[1] == ':';
    return has_drive ? strspn(path + 2, "\\/") > 0 : strspn(path, "\\/") >= 2;
}

const char *fy_cache_folder(const char **rest) {
    const char *folder = fy_getenv("LOCALAPPDATA");
    *rest = "";
    return folder && is_absolute(folder) ? folder : NULL;
}

void *fy_loaded_function(const wchar_t *library, const char *name) {
    HMODULE module = GetModuleHandleW(library);
    return module ? (void *)GetProcAddress(module, name) : NULL;
}

/* There is no global scope, and only OpenCL's functions are asked for. */
void *fy_global_function(const char *name) {
    return fy_loaded_function(L"OpenCL.dll", name);
}

bool fy_library_keep_loaded(const void *address) {
    HMODULE module;
    return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address, &module);
}
