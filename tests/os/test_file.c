/* The library's own use of fy_file_write. test_files.py has the rest, through the commands. */
#include "os/os.h"
#include "support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "file-XXXXXX";

static int enter_folder(void **state) {
    (void)state;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int leave_folder(void **state) {
    (void)state;
    return chdir("..") || rmdir(folder);
}

static void expect_and_remove(const char *path, const char *expected) {
    char text[16] = "";
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    assert_non_null(fgets(text, sizeof text, file));
    assert_string_equal(text, expected);
    fclose(file);
    unlink(path);
}

static void limit_on_size_raises_no_signal_and_keeps_the_old_file(void **state) {
    (void)state;
    struct rlimit limit;
    assert_int_equal(fy_file_write("file", "old", 3), 0);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, limit.rlim_max});
    int cause = fy_file_write("file", "longer", 6);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(cause, EFBIG);
    expect_and_remove("file", "old");
}

static void pipe_without_a_reader_neither_blocks_nor_kills(void **state) {
    (void)state;
    int ends[2];
    char path[32];
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_int_equal(fy_file_write("fifo", "new", 3), ENXIO);
    unlink("fifo");
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[1]);
    assert_int_equal(fy_file_write(path, "new", 3), EPIPE);
    close(ends[1]);
}

static void link_to_a_missing_file_is_followed_and_a_loop_refused(void **state) {
    (void)state;
    assert_int_equal(symlink("target", "link") | symlink("loop", "loop"), 0);
    assert_int_equal(fy_file_write("link", "new", 3), 0);
    assert_int_equal(fy_file_write("loop", "new", 3), ELOOP);
    expect_and_remove("target", "new");
    assert_int_equal(unlink("link") | unlink("loop"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limit_on_size_raises_no_signal_and_keeps_the_old_file),
        cmocka_unit_test(pipe_without_a_reader_neither_blocks_nor_kills),
        cmocka_unit_test(link_to_a_missing_file_is_followed_and_a_loop_refused),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
