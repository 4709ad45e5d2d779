/* What the files of this folder share. */
#pragma once

#include "os/os.h"

#include <windows.h>

/* The errno value nearest to a code of GetLastError. */
int fy_errno_of(DWORD code);

static inline int fy_last_errno(void) {
    return fy_errno_of(GetLastError());
}

/* Both give EILSEQ for text that is not Unicode, and ENAMETOOLONG if it does not fit. */
int fy_widen(const char *text, wchar_t *wide, size_t capacity);
int fy_narrow(const wchar_t *wide, char *text, size_t capacity);

/* To be passed to free; NULL if memory is short. Half a surrogate pair becomes U+FFFD. */
char *fy_narrow_copy(const wchar_t *wide);

static inline HANDLE fy_handle_of(fy_descriptor descriptor) {
    return (HANDLE)descriptor; /* NOLINT(performance-no-int-to-ptr) */
}

/* Rounded up, and never INFINITE. */
static inline DWORD fy_milliseconds(double seconds) {
    return seconds <= 0 ? 0 : seconds < 4e6 ? (DWORD)(seconds * 1e3 + 0.999) : 4000000000U;
}

/* A function of a DLL that is loaded already, or NULL. */
void *fy_loaded_function(const wchar_t *library, const char *name);

/* As fy_narrow_copy, for a path that goes into a trace. It gets forward slashes, which is what readers look for. */
char *fy_trace_path(const wchar_t *wide);
