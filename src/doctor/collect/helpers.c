#include "doctor/collect/helpers.h"

#include "trace/hash.h"

#include <dwarf.h>

enum { MOST_LINES_BEFORE_CALL = 16, DEEPEST_MEMBER = 3, DEEPEST_SCOPE = 128 };

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its variable */
#define FOR_EACH_CHILD(parent, child)                                                    \
    for (Dwarf_Die die_, *child = dwarf_child(parent, &die_) == 0 ? &die_ : NULL; child; \
         child = dwarf_siblingof(child, child) == 0 ? child : NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

const char *fy_function_name(Dwarf_Die *function) {
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    return name ? name : dwarf_diename(function);
}

static bool follow(Dwarf_Die *from, unsigned name, Dwarf_Die *to) {
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(from, name, &attribute), to);
}

/* Whether its type is an OpenCL handle, or a class with one among its members, like cl::Buffer. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static bool has_object_type(Dwarf_Die *typed, int depth) {
    Dwarf_Die type = *typed;
    for (int i = 0; i < DEEPEST_SCOPE && follow(&type, DW_AT_type, &type); i++) {
        if (dwarf_tag(&type) != DW_TAG_structure_type && dwarf_tag(&type) != DW_TAG_class_type)
            continue;
        const char *name = dwarf_diename(&type);
        if (name && !strncmp(name, "_cl_", strlen("_cl_")))
            return true;
        if (depth == DEEPEST_MEMBER)
            return false;
        FOR_EACH_CHILD (&type, member)
            if ((dwarf_tag(member) == DW_TAG_member || dwarf_tag(member) == DW_TAG_inheritance) &&
                has_object_type(member, depth + 1))
                return true;
        break;
    }
    return false;
}

static bool passes_objects(Dwarf_Die *function) {
    FOR_EACH_CHILD (function, child)
        if (dwarf_tag(child) == DW_TAG_formal_parameter && has_object_type(child, 0))
            return true;
    return has_object_type(function, 0);
}

/* The calls of one function in one unit. */
struct callers {
    Dwarf_Word first_line;
    bool are_several;
};

/* The instances of a template are one function. */
static uint64_t key_of(Dwarf_Die *unit, Dwarf_Die *function) {
    const char *name = dwarf_diename(function);
    name = name && strchr(name, '<') ? name : fy_function_name(function);
    return fy_mix((uintptr_t)unit->addr, name ? XXH3_64bits(name, strcspn(name, "<")) : 0);
}

static Dwarf_Word line_of_call(Dwarf_Die *unit, Dwarf_Die *call) {
    Dwarf_Attribute attribute;
    Dwarf_Word line = 0;
    Dwarf_Addr next = 0;
    int number = 0;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0)
        return line;
    if (dwarf_formaddr(dwarf_attr(call, DW_AT_call_return_pc, &attribute), &next) == 0 || dwarf_lowpc(call, &next) == 0)
        dwarf_lineno(dwarf_getsrc_die(unit, next - 1), &number);
    return (Dwarf_Word)number;
}

/* Compilers describe calls only when they optimise. A tail call hides the real caller, so it stands for several. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static void note_calls(struct fy_table *calls, Dwarf_Die *unit, Dwarf_Die *parent, int depth) {
    FOR_EACH_CHILD (parent, child) {
        int tag = dwarf_tag(child);
        Dwarf_Die callee;
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) &&
            (follow(child, DW_AT_call_origin, &callee) || follow(child, DW_AT_abstract_origin, &callee))) {
            struct callers *callers = fy_table_ensure(calls, key_of(unit, &callee), sizeof *callers, SIZE_MAX);
            Dwarf_Word line = line_of_call(unit, child);
            callers->first_line = callers->first_line ? callers->first_line : line;
            callers->are_several |= (line && line != callers->first_line) ||
                                    dwarf_hasattr(child, DW_AT_call_tail_call) ||
                                    dwarf_hasattr(child, DW_AT_GNU_tail_call);
        }
        if (depth < DEEPEST_SCOPE && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
                                      tag == DW_TAG_lexical_block || tag == DW_TAG_namespace))
            note_calls(calls, unit, child, depth + 1);
    }
}

enum fy_frame_kind fy_helper_mark(struct fy_table *calls, Dwarf_Die *function, uint64_t line) {
    Dwarf_Die origin;
    Dwarf_Die unit;
    int first_line = 0;
    /* An inlined copy need not list the parameters. */
    if (dwarf_decl_line(function, &first_line) != 0 || line - (uint64_t)first_line > MOST_LINES_BEFORE_CALL ||
        !passes_objects(follow(function, DW_AT_abstract_origin, &origin) ? &origin : function) ||
        !dwarf_diecu(function, &unit, NULL, NULL))
        return FY_NATIVE_FRAME;
    if (!fy_table_get(calls, (uintptr_t)unit.addr)) {
        fy_table_ensure(calls, (uintptr_t)unit.addr, 1, SIZE_MAX);
        note_calls(calls, &unit, &unit, 0);
    }
    const struct callers *callers = fy_table_get(calls, key_of(&unit, function));
    return callers && callers->are_several ? FY_SHARED_HELPER_MARK : FY_HELPER_MARK;
}
