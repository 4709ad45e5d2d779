/* Functions and lines, through the system's dbghelp. It reads PDB files. */
#include "os/windows/system.h"

#include <dbghelp.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* Each has a session of its own, which dbghelp knows by the record's address. So no two can overlap. */
static struct module {
    struct module *next;
    bool has_session;
    DWORD64 base; /* 0 if the file cannot be read */
    char path[];
} * modules;

static void load(struct module *module) {
    wchar_t path[FY_PATH_BYTES];
    wchar_t folder[FY_PATH_BYTES];
    if (fy_widen(module->path, path, FY_PATH_BYTES) != 0)
        return;
    for (wchar_t *slash = path; (slash = wcschr(slash, L'/'));)
        *slash = L'\\';
    wchar_t *last = wcsrchr(wmemcpy(folder, path, wcslen(path) + 1), L'\\');
    if (!last)
        return;
    *last = L'\0';
    /* With a search path of our own, no symbol server is asked. */
    SymSetOptions(SYMOPT_LOAD_LINES | SYMOPT_UNDNAME | SYMOPT_IGNORE_NT_SYMPATH | SYMOPT_NO_PROMPTS |
                  SYMOPT_FAIL_CRITICAL_ERRORS);
    module->has_session = SymInitializeW(module, folder, FALSE);
    if (module->has_session)
        module->base = SymLoadModuleExW(module, NULL, path, NULL, 0x10000000, 0, NULL, 0);
}

static struct module *open_module(const char *path) {
    struct module *module = modules;
    while (module && strcmp(module->path, path) != 0)
        module = module->next;
    if (module || !(module = calloc(1, sizeof *module + strlen(path) + 1)))
        return module;
    memcpy(module->path, path, strlen(path) + 1);
    module->next = modules;
    modules = module;
    load(module);
    return module;
}

/* Takes over `text`, which may be NULL. */
static void keep(char *to, size_t capacity, char *text) {
    snprintf(to, capacity, "%s", text ? text : "");
    free(text);
}

void fy_source_place_find(const char *path, uint64_t offset, struct fy_source_place *place) {
    enum { NAME_UNITS = sizeof place->function / 3 }; /* one takes up to three bytes */
    *place = (struct fy_source_place){0};
    struct module *module = open_module(path);
    if (!module || !module->base)
        return;
    DWORD64 address = module->base + offset;
    union {
        SYMBOL_INFOW symbol;
        wchar_t room[sizeof(SYMBOL_INFOW) / sizeof(wchar_t) + NAME_UNITS];
    } found = {.room = {0}};
    found.symbol.SizeOfStruct = sizeof found.symbol;
    found.symbol.MaxNameLen = NAME_UNITS;
    /* Without debug information it offers the nearest export, which is seldom the function. */
    if (!SymFromAddrW(module, address, &(DWORD64){0}, &found.symbol) || found.symbol.Flags & SYMFLAG_EXPORT ||
        address - found.symbol.Address >= found.symbol.Size)
        return;
    keep(place->function, sizeof place->function, fy_narrow_copy(found.symbol.Name));
    IMAGEHLP_LINEW64 line = {.SizeOfStruct = sizeof line};
    if (!SymGetLineFromAddrW64(module, address, &(DWORD){0}, &line) || line.Address < found.symbol.Address)
        return;
    keep(place->file, sizeof place->file, fy_trace_path(line.FileName));
    place->line = line.LineNumber;
}

void fy_source_places_close(void) {
    for (struct module *module; (module = modules); free(module)) {
        modules = module->next;
        if (module->has_session)
            SymCleanup(module);
    }
}
