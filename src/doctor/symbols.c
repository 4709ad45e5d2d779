#include "doctor/symbols.h"

#include "trace/hash.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <limits.h>
#include <stdlib.h>

enum { MOST_INLINED = 12 };

struct module {
    Dwfl *session;
    Dwfl_Module *module; /* NULL if the file cannot be read */
};

struct resolved {
    size_t count;
    struct name {
        char *text;
        size_t bytes;
        uint64_t line;
    } names[MOST_INLINED];
};

static struct module *open_module(struct fy_symbols *symbols, const char *path, uint64_t key) {
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo,
                                             .section_address = dwfl_offline_section_address};
    struct module *module = fy_table_get(&symbols->modules, key);
    if (module)
        return module;
    module = fy_allocate(sizeof *module);
    if ((module->session = dwfl_begin(&callbacks))) {
        module->module = dwfl_report_elf(module->session, path, path, -1, 0, true);
        dwfl_report_end(module->session, NULL, NULL);
    }
    fy_table_put(&symbols->modules, key, module);
    return module;
}

/* To be freed. NULL if it is no C++ name; where there are such, there is the C++ library. */
static char *demangle(const char *name) {
    typedef char *demangler(const char *, char *, size_t *, int *);
    static void *library;
    if (!name || strncmp(name, "_Z", 2) != 0 || (!library && !(library = dlopen("libstdc++.so.6", RTLD_LAZY))))
        return NULL;
    char *plain = ((demangler *)dlsym(library, "__cxa_demangle"))(name, NULL, NULL, &(int){0});
    char *parameters = plain ? strrchr(plain, '(') : NULL;
    if (parameters && parameters != plain)
        *parameters = '\0';
    return plain;
}

static void add_name(struct resolved *resolved, const char *module, const char *function, Dwarf_Die *unit,
                     const char *file, uint64_t line) {
    char text[FY_MOST_TEXT_BYTES];
    char path[PATH_MAX];
    Dwarf_Attribute attribute;
    const char *folder =
        unit && file && *file != '/' ? dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)) : NULL;
    snprintf(path, sizeof path, "%s%s%s", folder ? folder : "", folder ? "/" : "", file ? file : "");
    char *plain = demangle(function);
    size_t bytes = fy_text_append(text, 0, module);
    bytes = fy_text_append(text, bytes, plain ? plain : function);
    bytes = fy_text_append(text, bytes, path);
    free(plain);
    resolved->names[resolved->count++] = (struct name){memcpy(fy_allocate(bytes), text, bytes), bytes, line};
}

/* libdw finds a unit through .debug_aranges alone, which clang leaves out. */
static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias) {
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0)
            return unit;
    return NULL;
}

static Dwarf_Word number_of(Dwarf_Die *scope, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(scope, name, &attribute), &value);
    return value;
}

static void resolve_in_unit(struct resolved *resolved, const char *path, Dwarf_Die *unit, Dwarf_Addr address,
                            const char *symbol) {
    Dwarf_Line *source = dwarf_getsrc_die(unit, address);
    const char *file = source ? dwarf_linesrc(source, NULL, NULL) : NULL;
    int line = 0;
    Dwarf_Files *files = NULL;
    Dwarf_Die *innermost = NULL;
    Dwarf_Die *scopes = NULL;
    if (source)
        dwarf_lineno(source, &line);
    dwarf_getsrcfiles(unit, &files, NULL);
    /* The first lookup ends at an inlined function's definition; the second gives the places that it was inlined at. */
    int count = dwarf_getscopes(unit, address, &innermost) > 0 ? dwarf_getscopes_die(innermost, &scopes) : 0;
    for (int i = 0; i < count && resolved->count + 1 < MOST_INLINED && dwarf_tag(&scopes[i]) != DW_TAG_subprogram;
         i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        add_name(resolved, path, dwarf_diename(&scopes[i]), unit, file, (uint64_t)line);
        file = files ? dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL) : NULL;
        line = (int)number_of(&scopes[i], DW_AT_call_line);
    }
    add_name(resolved, path, symbol, unit, file, (uint64_t)line);
    free(innermost);
    free(scopes);
}

static struct resolved *resolve(Dwfl_Module *module, const char *path, Dwarf_Addr address) {
    struct resolved *resolved = fy_allocate(sizeof *resolved);
    GElf_Off offset;
    GElf_Sym entry;
    Dwarf_Addr bias;
    const char *found = module ? dwfl_module_addrinfo(module, address, &offset, &entry, NULL, NULL, NULL) : NULL;
    /* Without the compiler's suffixes, as in "step.constprop.0". A symbol without a size is only the nearest one. */
    char *symbol = found && entry.st_size ? strndup(found, strcspn(found, ".@")) : NULL;
    Dwarf_Die *unit = module ? find_unit(module, address, &bias) : NULL;
    if (unit)
        resolve_in_unit(resolved, path, unit, address - bias, symbol);
    else
        add_name(resolved, path, symbol, NULL, NULL, 0);
    free(symbol);
    return resolved;
}

void fy_symbols_write(struct fy_symbols *symbols, const struct fy_record *frame, struct fy_trace_writer *writer) {
    uint64_t module_key = XXH3_64bits(frame->text, frame->text_bytes) | 1;
    uint64_t key = fy_mix(module_key, frame->frame.address);
    struct resolved *resolved = fy_table_get(&symbols->frames, key);
    if (!resolved) {
        /* A return address may belong to the next line already. */
        resolved =
            resolve(open_module(symbols, frame->text, module_key)->module, frame->text, frame->frame.address - 1);
        fy_table_put(&symbols->frames, key, resolved);
    }
    for (const struct name *name = resolved->names; name < resolved->names + resolved->count; name++) {
        struct fy_frame_record record = {frame->frame.stack, frame->frame.address, name->line};
        fy_trace_write(writer, FY_RECORD_FRAME, &record, sizeof record, name->text, name->bytes);
    }
}

static void close_module(void *module) {
    dwfl_end(((struct module *)module)->session);
    free(module);
}

static void free_resolved(void *value) {
    struct resolved *resolved = value;
    while (resolved->count)
        free(resolved->names[--resolved->count].text);
    free(resolved);
}

void fy_symbols_free(struct fy_symbols *symbols) {
    fy_table_clear(&symbols->modules, close_module);
    fy_table_clear(&symbols->frames, free_resolved);
}
