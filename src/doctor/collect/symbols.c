#include "doctor/collect/symbols.h"

#include "doctor/collect/helpers.h"
#include "trace/hash.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>

enum { MOST_INLINED = 24, DEEPEST_SCOPE = 128 };

struct module {
    Dwfl *session;
    Dwfl_Module *module; /* NULL if the file cannot be read */
    struct fy_table calls;
};

struct resolved {
    size_t count;
    struct name {
        char *text;
        size_t bytes;
        uint64_t line;
        enum fy_frame_kind mark;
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

/* To be freed. NULL if it is no C++ name. A machine that runs C++ programs has the C++ library. */
static char *demangle(const char *name) {
    typedef char *demangler(const char *, char *, size_t *, int *);
    demangler *function =
        name && !strncmp(name, "_Z", 2) ? (demangler *)fy_load_function("libstdc++.so.6", "__cxa_demangle") : NULL;
    char *plain = function ? function(name, NULL, NULL, &(int){0}) : NULL;
    /* Without the parameters, which may have parentheses of their own. */
    char *at = plain ? strrchr(plain, ')') : NULL;
    for (int open = 0; at && at > plain; at--)
        if ((open += (*at == ')') - (*at == '(')) == 0) {
            *at = '\0';
            break;
        }
    return plain;
}

static void add_name(struct resolved *resolved, const char *module, const char *function, Dwarf_Die *unit,
                     const char *file, uint64_t line, enum fy_frame_kind mark) {
    char text[FY_MOST_TEXT_BYTES];
    char path[FY_PATH_BYTES];
    Dwarf_Attribute attribute;
    const char *folder =
        unit && file && *file != '/' ? dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)) : NULL;
    snprintf(path, sizeof path, "%s%s%s", folder ? folder : "", folder ? "/" : "", file ? file : "");
    char *plain = demangle(function);
    size_t bytes = fy_text_append(text, 0, module);
    bytes = fy_text_append(text, bytes, plain ? plain : function);
    bytes = fy_text_append(text, bytes, path);
    free(plain);
    resolved->names[resolved->count++] = (struct name){memcpy(fy_allocate(bytes), text, bytes), bytes, line, mark};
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

struct scopes {
    Dwarf_Die inlined[MOST_INLINED]; /* the innermost ones, innermost first */
    size_t count;
    Dwarf_Die function; /* that they are inlined into; zeroed if unknown */
};

/* dwarf_getscopes misses functions in namespaces and local classes, whose parents do not have the address. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static bool find_scopes(Dwarf_Die *parent, Dwarf_Addr address, int depth, struct scopes *scopes) {
    Dwarf_Die child;
    for (int status = depth < DEEPEST_SCOPE ? dwarf_child(parent, &child) : 1; status == 0;
         status = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool is_code = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
        bool has_address = is_code && dwarf_haspc(&child, address) > 0;
        bool may_hold_code =
            has_address || (is_code ? tag != DW_TAG_inlined_subroutine && !dwarf_hasattr(&child, DW_AT_declaration)
                                    : tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_structure_type ||
                                          tag == DW_TAG_class_type);
        if (!may_hold_code || (!find_scopes(&child, address, depth + 1, scopes) && !has_address))
            continue;
        if (has_address && tag == DW_TAG_inlined_subroutine && scopes->count + 1 < MOST_INLINED)
            scopes->inlined[scopes->count++] = child;
        if (has_address && tag == DW_TAG_subprogram && !scopes->function.addr)
            scopes->function = child;
        return true;
    }
    return false;
}

static void resolve_in_unit(struct resolved *resolved, struct fy_table *calls, const char *path, Dwarf_Die *unit,
                            Dwarf_Addr address, const char *symbol) {
    Dwarf_Line *source = dwarf_getsrc_die(unit, address);
    const char *file = source ? dwarf_linesrc(source, NULL, NULL) : NULL;
    int line = 0;
    Dwarf_Files *files = NULL;
    Dwarf_Die split = {0};
    uint8_t unit_type = 0;
    struct scopes scopes = {.count = 0};
    if (source)
        dwarf_lineno(source, &line);
    dwarf_getsrcfiles(unit, &files, NULL);
    dwarf_cu_info(unit->cu, NULL, &unit_type, NULL, &split, NULL, NULL, NULL);
    find_scopes(unit_type == DW_UT_skeleton && split.addr ? &split : unit, address, 0, &scopes);
    for (Dwarf_Die *scope = scopes.inlined; scope < scopes.inlined + scopes.count; scope++) {
        add_name(resolved, path, fy_function_name(scope), unit, file, (uint64_t)line,
                 fy_helper_mark(calls, scope, (uint64_t)line));
        file = files ? dwarf_filesrc(files, (size_t)number_of(scope, DW_AT_call_file), NULL, NULL) : NULL;
        line = (int)number_of(scope, DW_AT_call_line);
    }
    add_name(resolved, path, symbol, unit, file, (uint64_t)line,
             scopes.function.addr ? fy_helper_mark(calls, &scopes.function, (uint64_t)line) : FY_NATIVE_FRAME);
}

static struct resolved *resolve(struct module *opened, const char *path, Dwarf_Addr address) {
    Dwfl_Module *module = opened->module;
    struct resolved *resolved = fy_allocate(sizeof *resolved);
    GElf_Off offset;
    GElf_Sym entry;
    Dwarf_Addr bias;
    const char *found = module ? dwfl_module_addrinfo(module, address, &offset, &entry, NULL, NULL, NULL) : NULL;
    /* Without the compiler's suffixes, as in "step.constprop.0". A symbol without a size is only the nearest one. */
    char *symbol = found && entry.st_size ? strndup(found, strcspn(found, ".@")) : NULL;
    Dwarf_Die *unit = module ? find_unit(module, address, &bias) : NULL;
    if (unit)
        resolve_in_unit(resolved, &opened->calls, path, unit, address - bias, symbol);
    else
        add_name(resolved, path, symbol, NULL, NULL, 0, FY_NATIVE_FRAME);
    free(symbol);
    return resolved;
}

void fy_symbols_write(struct fy_symbols *symbols, const struct fy_record *frame, struct fy_trace_writer *writer) {
    uint64_t module_key = XXH3_64bits(frame->text, frame->text_bytes) | 1;
    uint64_t key = fy_mix(module_key, frame->frame.address);
    struct resolved *resolved = fy_table_get(&symbols->frames, key);
    if (!resolved) {
        /* A return address may belong to the next line already. */
        resolved = resolve(open_module(symbols, frame->text, module_key), frame->text, frame->frame.address - 1);
        fy_table_put(&symbols->frames, key, resolved);
    }
    for (const struct name *name = resolved->names; name < resolved->names + resolved->count; name++) {
        struct fy_frame_record record = {frame->frame.stack, frame->frame.address, name->line, FY_NATIVE_FRAME};
        fy_trace_write(writer, FY_RECORD_FRAME, &record, sizeof record, name->text, name->bytes);
        record = (struct fy_frame_record){.stack = frame->frame.stack, .kind = name->mark};
        if (name->mark != FY_NATIVE_FRAME)
            fy_trace_write(writer, FY_RECORD_FRAME, &record, sizeof record, "", 0);
    }
}

static void close_module(void *module) {
    dwfl_end(((struct module *)module)->session);
    fy_table_clear(&((struct module *)module)->calls, free);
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
