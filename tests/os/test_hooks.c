/* fy_hook_function, in a program that is already running. */
#include "children.h"
#include "os/linux/elf.h"
#include "os/linux/kernel.h"
#include "support/support.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Functions of the C library that no sanitizer replaces. Each test has its own, since a hook stays. */
typedef pid_t function(void);
static void *real_getppid;

static pid_t next_parent(void) {
    return ((function *)real_getppid)() + 1;
}

static void bound_and_later_references_reach_the_hook(void **state) {
    (void)state;
    pid_t parent = getppid();
    void *before = dlsym(RTLD_DEFAULT, "getppid");
    assert_true(fy_hook_function("getppid", (void *)next_parent, &real_getppid));
    assert_ptr_equal(real_getppid, before);
    assert_int_equal(getppid(), parent + 1);
    assert_ptr_equal(dlsym(RTLD_DEFAULT, "getppid"), (void *)next_parent);
}

static void *inner_next;
static void *outer_next;

static pid_t inner(void) {
    return ((function *)inner_next)() + 1;
}

static pid_t outer(void) {
    return ((function *)outer_next)() * 2;
}

static void a_second_hook_leads_to_the_first(void **state) {
    (void)state;
    pid_t group = getpgid(0);
    assert_true(fy_hook_function("getpgrp", (void *)inner, &inner_next));
    assert_true(fy_hook_function("getpgrp", (void *)outer, &outer_next));
    assert_int_equal(getpgrp(), (group + 1) * 2);
}

enum { LARGEST_PAGE = 64 << 10 };
static _Alignas(LARGEST_PAGE) union {
    uid_t (*volatile call)(void);
    char page[LARGEST_PAGE];
} table = {geteuid};
static void *real_geteuid;

static uid_t next_user(void) {
    return ((uid_t(*)(void))real_geteuid)() + 1;
}

static void a_table_that_the_program_has_protected_is_changed_and_stays_protected(void **state) {
    (void)state;
    uid_t user = table.call();
    assert_int_equal(mprotect(&table, fy_page_bytes(), PROT_READ), 0);
    assert_true(fy_hook_function("geteuid", (void *)next_user, &real_geteuid));
    assert_int_equal(table.call(), user + 1);
    assert_false(fy_store_random(&table, 1));
}

static atomic_bool is_relocating, is_hooking;
static double relocation_seconds;

FY_EXPORT void during_relocation(void);
void during_relocation(void) {
    is_relocating = true;
    fy_sleep(relocation_seconds);
}

/* Before glibc 2.35, hooking waits for a slow library's constructor. */
FY_EXPORT void in_constructor(void);
void in_constructor(void) {
    while (is_hooking && dlsym(RTLD_DEFAULT, "_dl_find_object"))
        fy_sleep(1e-3);
}

static void *load_slowly(void *unused) {
    (void)unused;
    return dlopen(SLOW_RELOCATION, RTLD_NOW);
}

/* Returns once the thread is in the relocation, which takes that long. */
static pthread_t start_relocating(double seconds) {
    pthread_t thread;
    is_relocating = false;
    relocation_seconds = seconds;
    assert_int_equal(pthread_create(&thread, NULL, load_slowly, NULL), 0);
    while (!is_relocating)
        fy_sleep(1e-3);
    return thread;
}

static unsigned made_up_id(void) {
    return 7001;
}

/* The second takes longer than hooking waits for a table that may be writable for good. */
static void a_library_that_is_being_relocated_reaches_the_hook(void **state) {
    (void)state;
    const char *const names[] = {"getegid", "getuid"};
    for (size_t i = 0; i < FY_COUNT(names); i++) {
        void *library, *original;
        is_hooking = true;
        pthread_t thread = start_relocating(i ? 0.6 : 0.03);
        assert_true(fy_hook_function(names[i], (void *)made_up_id, &original));
        is_hooking = false;
        pthread_join(thread, &library);
        assert_non_null(library);
        assert_int_equal(((unsigned (*)(void))dlsym(library, "sum_of_ids"))(), 7001 + (i ? 7001 : getuid()));
        dlclose(library);
    }
}

/* There the relocation never ends. */
static void the_child_of_a_fork_during_a_relocation_can_hook(void **state) {
    (void)state;
    void *library, *original;
    pthread_t thread = start_relocating(0.2);
    pid_t child = fork();
    if (child == 0)
        _exit(!fy_hook_function("getgid", (void *)made_up_id, &original));
    int status = status_of(child);
    pthread_join(thread, &library);
    dlclose(library);
    assert_int_equal(status, 0);
}

static bool unprotect_tables(const struct fy_module *module, void *found) {
    if (strcmp(module->path, SLOW_RELOCATION) != 0)
        return false;
    const ElfW(Phdr) *tables = fy_elf_segment(module, PT_GNU_RELRO, (uintptr_t)module->dynamic);
    char *start = fy_elf_pointer(module->base + tables->p_vaddr);
    *(void **)found = start;
    size_t offset = (uintptr_t)start % fy_page_bytes();
    return mprotect(start - offset, offset + tables->p_memsz, PROT_READ | PROT_WRITE) == 0;
}

/* As a library does that redirects imports itself. */
static void a_table_that_has_been_left_writable_is_changed_and_stays_writable(void **state) {
    (void)state;
    relocation_seconds = 0;
    void *original, *tables, *library = dlopen(SLOW_RELOCATION, RTLD_NOW);
    assert_non_null(library);
    assert_true(fy_modules_each(unprotect_tables, &tables));
    assert_true(fy_hook_function("getgid", (void *)made_up_id, &original));
    assert_int_equal(((unsigned (*)(void))dlsym(library, "group_id"))(), 7001);
    assert_true(fy_can_store(tables));
    dlclose(library);
}

FY_EXPORT void defined_by_the_program(void);
void defined_by_the_program(void) {}

static void what_cannot_be_hooked_is_refused(void **state) {
    (void)state;
    void *original = NULL;
    assert_non_null(dlsym(RTLD_DEFAULT, "defined_by_the_program"));
    assert_false(fy_hook_function("defined_by_the_program", (void *)next_parent, &original));
    assert_false(fy_hook_function("defined_nowhere", (void *)next_parent, &original));
    assert_false(fy_hook_function("opterr", (void *)next_parent, &original));
    assert_null(original);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bound_and_later_references_reach_the_hook),
        cmocka_unit_test(a_second_hook_leads_to_the_first),
        cmocka_unit_test(a_table_that_the_program_has_protected_is_changed_and_stays_protected),
        cmocka_unit_test(a_library_that_is_being_relocated_reaches_the_hook),
        cmocka_unit_test(the_child_of_a_fork_during_a_relocation_can_hook),
        cmocka_unit_test(a_table_that_has_been_left_writable_is_changed_and_stays_writable),
        cmocka_unit_test(what_cannot_be_hooked_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
