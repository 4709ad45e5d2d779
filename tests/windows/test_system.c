/* src/os/windows, apart from files. */
#include "posix.h"

#include "support/support.h"

#include <errno.h>
#include <search.h>
#include <windows.h>

enum { ROUNDS = 2000, THREADS = 4 };

static fy_semaphore offered, taken;
static fy_mutex lock = FY_MUTEX_INIT;
static size_t total;

static void *take_offers(void *unused) {
    for (size_t i = 0; i < ROUNDS; i++) {
        fy_semaphore_wait(&offered);
        fy_mutex_lock(&lock);
        total++;
        fy_mutex_unlock(&lock);
        fy_semaphore_post(&taken);
    }
    return unused;
}

static const void *owner_at_start, *owner_at_end;

static void WINAPI note_owner(void *unused) {
    (void)unused;
    owner_at_end = fy_thread_owner();
}

static DWORD WINAPI get_owned(void *slot) {
    owner_at_start = fy_thread_owner();
    fy_thread_set_owner(&total);
    return !FlsSetValue(*(DWORD *)slot, slot);
}

TEST(a_threads_owner_is_its_own_and_lasts_through_its_destructors) {
    DWORD slot = FlsAlloc(note_owner);
    fy_thread_set_owner(&lock);
    HANDLE thread = CreateThread(NULL, 0, get_owned, &slot, 0, NULL);
    assert_int_equal(WaitForSingleObject(thread, INFINITE), WAIT_OBJECT_0);
    CloseHandle(thread);
    assert_null(owner_at_start);
    assert_ptr_equal(owner_at_end, &total);
    assert_ptr_equal(fy_thread_owner(), &lock);
}

TEST(a_semaphore_loses_no_post) {
    fy_thread threads[THREADS];
    fy_semaphore_init(&offered);
    fy_semaphore_init(&taken);
    for (size_t t = 0; t < THREADS; t++)
        assert_int_equal(fy_thread_start(&threads[t], "taker", take_offers, NULL), 0);
    for (size_t i = 0; i < (size_t)ROUNDS * THREADS; i++)
        fy_semaphore_post(&offered);
    for (size_t i = 0; i < (size_t)ROUNDS * THREADS; i++)
        assert_true(fy_semaphore_wait_for(&taken, 500));
    for (size_t t = 0; t < THREADS; t++)
        fy_thread_join(threads[t]);
    assert_int_equal(total, ROUNDS * THREADS);
    assert_false(fy_semaphore_wait_for(&offered, 0));
}

TEST(timed_waits_end) {
    fy_cond never = FY_COND_INIT;
    fy_semaphore empty;
    fy_semaphore_init(&empty);
    assert_false(fy_semaphore_wait_for(&empty, 0.01));
    assert_true(fy_mutex_lock_for(&lock, 0));
    assert_false(fy_mutex_lock_for(&lock, 0));
    assert_false(fy_mutex_lock_for(&lock, 0.01));
    while (fy_cond_wait_for(&never, &lock, 0.01))
        continue;
    fy_mutex_unlock(&lock);
}

static void *note_id_and_exit(void *id) {
    *(uint64_t *)id = fy_thread_id();
    ExitThread(0);
}

TEST(a_thread_that_ends_itself_is_joined_and_then_dead) {
    fy_thread thread;
    uint64_t id = 0;
    assert_int_equal(fy_thread_start(&thread, "leaver", note_id_and_exit, &id), 0);
    fy_thread_join(thread);
    assert_true(id && !fy_thread_is_alive(id));
    assert_true(fy_thread_is_alive(fy_thread_id()));
}

static void *count_cpus(void *count) {
    *(size_t *)count = fy_thread_cpus();
    return NULL;
}

TEST(a_pinned_thread_starts_one_that_has_every_cpu) {
    DWORD_PTR process;
    assert_true(GetProcessAffinityMask(GetCurrentProcess(), &process, &(DWORD_PTR){0}));
    assert_int_equal(fy_usable_cpus(), __builtin_popcountll(process));
    assert_true(SetThreadAffinityMask(GetCurrentThread(), process & -process));
    assert_int_equal(fy_thread_cpus(), 1);
    fy_thread thread;
    size_t count = 0;
    assert_int_equal(fy_thread_start(&thread, "counter", count_cpus, &count), 0);
    fy_thread_join(thread);
    assert_true(SetThreadAffinityMask(GetCurrentThread(), process));
    assert_int_equal(count, fy_process_cpus());
}

/* A clock that stands still makes this hang. */
TEST(the_clocks_advance) {
    for (uint64_t start = fy_nanoseconds(), now; (now = fy_nanoseconds()) < start + 5000000; fy_sleep(1e-4))
        assert_true(now >= start);
    for (double start = fy_process_cpu_seconds(); fy_process_cpu_seconds() == start;)
        continue;
}

TEST(pages_are_aligned_and_their_protection_is_known) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    assert_int_equal(fy_page_bytes(), system.dwPageSize);
    assert_in_range(fy_memory_limit(), 1, fy_physical_memory_bytes());
    assert_null(fy_pages_alloc(SIZE_MAX - 5));
    char *aligned = fy_pages_alloc(1);
    assert_true(aligned && (uintptr_t)aligned % fy_page_bytes() == 0);
    fy_aligned_free(aligned);

    const char zeros[1000] = {0};
    char *page = fy_pages_map(fy_page_bytes());
    assert_false(fy_page_is_read_only(page));
    assert_true(fy_store_random(page, sizeof zeros));
    assert_memory_not_equal(page + sizeof zeros - 16, zeros, 16);
    fy_pages_discard(page, fy_page_bytes());
    SAME(page, zeros, sizeof zeros);
    assert_true(VirtualProtect(page, 1, PAGE_READONLY, &(DWORD){0}));
    assert_true(fy_page_is_read_only(page + 1));
    assert_false(fy_store_random(page, 16));
    fy_pages_unmap(page, fy_page_bytes());
    assert_false(fy_store_random(page, 16));
}

TEST(the_environment_is_read_in_utf_8) {
    assert_null(fy_getenv("NOT_SET"));
    assert_true(SetEnvironmentVariableW(L"VALUE", L"Zo\u00EB \u65E5"));
    const char *first = fy_getenv("VALUE");
    assert_ptr_equal(fy_getenv("VALUE"), first);
    assert_true(SetEnvironmentVariableW(L"VALUE", L"other"));
    assert_string_equal(fy_getenv("VALUE"), "other");
    assert_string_equal(first, "Zo\u00EB \u65E5");
}

static size_t comparisons;

static int compare(const void *a, const void *b) {
    comparisons++;
    return ((const char *)a > (const char *)b) - ((const char *)a < (const char *)b);
}

TEST(the_search_tree_holds_what_was_put_and_stays_shallow) {
    static bool is_held[20000];
    void *root = NULL;
    for (size_t i = 0; i < FY_COUNT(is_held); i++)
        assert_ptr_equal(*(bool **)tsearch(&is_held[i], &root, compare), &is_held[i]);
    assert_in_range(comparisons / FY_COUNT(is_held), 1, 100);
    memset(is_held, true, sizeof is_held);
    for (size_t round = 0; round < 5 * FY_COUNT(is_held); round++) {
        bool *key = &is_held[random_below(FY_COUNT(is_held))];
        assert_int_equal(tfind(key, &root, compare) != NULL, *key);
        assert_non_null(*key ? tdelete(key, &root, compare) : tsearch(key, &root, compare));
        *key = !*key;
    }
    for (size_t i = 0; i < FY_COUNT(is_held); i++)
        assert_int_equal(tdelete(&is_held[i], &root, compare) != NULL, is_held[i]);
    assert_null(root);
}

TEST(the_added_string_functions_work) {
    char text[16];
    assert_ptr_equal(stpcpy(stpcpy(text, "Ge"), "Force"), text + 7);
    assert_ptr_equal(strcasestr(text, "FORCE"), text + 2);
    assert_ptr_equal(strcasestr(text, ""), text);
    assert_null(strcasestr(text, "forces"));
}

TEST(a_layer_looks_at_memory_that_may_be_gone) {
    size_t page = fy_page_bytes();
    char *pages = VirtualAlloc(NULL, 3 * page, MEM_RESERVE, PAGE_READWRITE);
    assert_non_null(VirtualAlloc(pages, 2 * page, MEM_COMMIT, PAGE_READWRITE));
    memcpy(pages, "abc", 4);
    assert_false(fy_has_unmapped_pages(pages + 1, 2 * page - 1));
    assert_true(fy_has_unmapped_pages(pages + 1, 2 * page));
    assert_false(fy_page_is_absent(pages));
    assert_true(fy_page_is_absent(pages + page));
    assert_false(fy_page_is_absent(pages + 2 * page));

    char text[4] = "";
    const struct fy_piece pieces[] = {{pages + 2, 1}, {pages, 2}, {NULL, 1}}; /* Wine reads reserved pages */
    assert_int_equal(fy_process_gather(text, pieces, 2), 0);
    assert_string_equal(text, "cab");
    assert_int_equal(fy_process_gather(text, pieces, 3), EFAULT);
    assert_true(VirtualFree(pages, 0, MEM_RELEASE));
    assert_true(fy_has_unmapped_pages(pages, 1));
}

static void *ask_if_main(void *is_main) {
    *(bool *)is_main = fy_is_main_thread();
    return NULL;
}

TEST(the_main_thread_is_known_whichever_asks_first) {
    bool is_main = true;
    fy_thread thread;
    assert_int_equal(fy_thread_start(&thread, "asker", ask_if_main, &is_main), 0);
    fy_thread_join(thread);
    assert_false(is_main);
    assert_true(fy_is_main_thread());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_semaphore_loses_no_post),
        cmocka_unit_test(a_threads_owner_is_its_own_and_lasts_through_its_destructors),
        cmocka_unit_test(timed_waits_end),
        cmocka_unit_test(a_thread_that_ends_itself_is_joined_and_then_dead),
        cmocka_unit_test(a_pinned_thread_starts_one_that_has_every_cpu),
        cmocka_unit_test(the_clocks_advance),
        cmocka_unit_test(pages_are_aligned_and_their_protection_is_known),
        cmocka_unit_test(the_environment_is_read_in_utf_8),
        cmocka_unit_test(the_search_tree_holds_what_was_put_and_stays_shallow),
        cmocka_unit_test(the_added_string_functions_work),
        cmocka_unit_test(a_layer_looks_at_memory_that_may_be_gone),
        cmocka_unit_test(the_main_thread_is_known_whichever_asks_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
