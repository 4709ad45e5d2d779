/* Saving a probe or a tuning loses nothing that the file held. tests/faults has full disks and many writers. */
#include "files.h"

#include "os/os.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define TUNED "tuned staged 8193 "

static const char *annotated(void) {
    const char *text = replaced(format_1(), "clferry-profile 1", "\xEF\xBB\xBF# above\nclferry-profile 1 # header");
    text = replaced(text, "copy_threads 12", "\n  # why\n  Copy_Threads\t3   # few");
    text = replaced(text, "2097152", "2 MiB\na_later_key 7");
    return replaced(text, "blur\nend\n", "blur # slow\ntuned stagd 1M typo\nend # last\n# below");
}

static void require_text(const char *expected) {
    assert_string_equal(read_text(profile_path), expected);
}

TEST(a_saved_profile_is_found_again) {
    char path[PATH_MAX];
    setenv("XDG_CACHE_HOME", scratch, 1);
    OK(fy_profile_path(&dev->caps, path, &err));
    CONTAINS(path, scratch);
    write_profile(format_1());
    reopen_on(profile_path);
    OK(fy_profile_save(path, &dev->caps, &dev->profile, &err));
    assert_string_equal(read_text(path), replaced(format_1(), "tuned", "reuse_device_min_bytes infinite\ntuned"));
    reopen_on(NULL);
    assert_true(device_info().profile_loaded);
    CONTAINS(device_info().profile_note, path);

    char after_update[PATH_MAX];
    struct fy_caps updated = dev->caps;
    snprintf(updated.driver, sizeof updated.driver, "999");
    OK(fy_profile_path(&updated, after_update, &err));
    assert_string_not_equal(path, after_update);
    REFUSED(fy_profile_save("/dev/null/profile", &dev->caps, &dev->profile, &err), FERRY_FAILED, "Not a directory");
}

TEST(a_contradiction_is_not_saved) {
    struct fy_profile profile = {.zero_copy = true, .shares_use_alignment = FY_NEVER, .copy_threads = 1};
    OK(fy_profile_save(profile_path, &dev->caps, &profile, &err));
    CONTAINS(read_text(profile_path), "zero_copy no");
    CONTAINS(read_text(profile_path), "map_read_min_bytes infinite");
}

TEST(tuning_changes_one_line_and_keeps_its_comment) {
    write_profile(format_1());
    reopen_on(profile_path);
    /* Edited while the program runs. */
    write_profile(annotated());
    tune_as("sharpen");
    tune_as("blur");
    tune_as("typo");
    const char *expected = replaced(annotated(), "end # last", TUNED "sharpen\nend # last");
    expected = replaced(expected, "tuned host 4194304 ", TUNED);
    require_text(replaced(expected, "tuned stagd 1M ", TUNED));
}

TEST(new_lines_end_as_the_files_own_do) {
    write_profile(replaced(format_1(), "blur\n", "blur\r\n"));
    reopen_on(profile_path);
    tune_as("blur");
    tune_as("sharpen");
    CONTAINS(read_text(profile_path), TUNED "blur\r\n" TUNED "sharpen\r\nend");
}

TEST(any_name_comes_back_as_it_was) {
    static const char *const names[] = {
        "blur #2", "blur",    "blur # 2", "#",   "c#",   "two  blanks\tand a tab", "\"x\"", "x", "\"", "a\\#", "a\\b",
        "MiB",     "k means", "\"#\\",    "end", "Blur", "\xC3\xA9t\xC3\xA9"};
    reopen_on(profile_path);
    for (size_t i = 0; i < 2 * FY_COUNT(names); i++)
        tune_as(names[i % FY_COUNT(names)]);
    reopen_on(profile_path);
    assert_string_equal(warnings, "");
    assert_int_equal(dev->profile.tuned_count, FY_COUNT(names));
    for (size_t i = 0; i < FY_COUNT(names); i++)
        assert_ptr_equal(fy_tuned_find(&dev->profile, names[i]), &dev->profile.tuned[i]);
}

TEST(a_name_with_an_unquoted_hash_keeps_its_own_tuning) {
    write_profile(replaced(format_1(), "blur", "blur #2"));
    reopen_on(profile_path);
    tune_as("blur");
    CONTAINS(read_text(profile_path), "tuned host 4194304 blur #2\n" TUNED "blur\nend");
    tune_as("blur #2");
    CONTAINS(read_text(profile_path), "12\n" TUNED "\"blur #2\"\n" TUNED "blur\nend");
}

TEST(the_oldest_tuning_makes_room_but_its_comment_stays) {
    write_profile(replaced(format_1(), "blur", "blur # slow"));
    reopen_on(profile_path);
    for (int i = 0; i <= FY_MOST_TUNED; i++) {
        char name[16];
        snprintf(name, sizeof name, "flow%d", i);
        tune_as(name);
    }
    CONTAINS(read_text(profile_path), "12\n# tuned host 4194304 blur # slow\n" TUNED "flow1\n");
    reopen_on(profile_path);
    assert_int_equal(dev->profile.tuned_count, FY_MOST_TUNED);
}

TEST(tuning_leaves_a_file_that_does_not_load_alone_and_says_so) {
    static const char *const edits[][3] = {{"zero_copy no", "zero_copy nope", "line 6"},
                                           {"\ndevice ", "\ndevice Other ", "made for"},
                                           {"clferry-profile 1", "my notes", "begins with"}};
    for (size_t i = 0; i < FY_COUNT(edits); i++) {
        write_profile(replaced(format_1(), edits[i][0], edits[i][1]));
        reopen_on(profile_path);
        tune_as("sharpen");
        CONTAINS(device_info().last_fallback, edits[i][2]);
        require_text(replaced(format_1(), edits[i][0], edits[i][1]));
    }
    write_profile("");
    tune_as("sharpen");
    CONTAINS(read_text(profile_path), TUNED "sharpen");
}

TEST(a_probe_replaces_the_values_and_keeps_the_rest) {
    write_profile(format_1());
    reopen_on(profile_path);
    dev->profile.tuned_count = 0;
    dev->profile.copy_threads = 5;
    write_profile(annotated());
    OK(fy_profile_save(profile_path, &dev->caps, &dev->profile, &err));
    const char *expected = replaced(replaced(annotated(), "\t3 ", "\t5 "), "2 MiB", "2097152");
    require_text(replaced(expected, "end # last", "reuse_device_min_bytes infinite\nend # last"));
}

TEST(a_probe_mends_a_damaged_file) {
    static const char *const edits[][3] = {
        {"zero_copy no", "zero_copy# why", "zero_copy yes # why"},
        {"zero_copy no", "zero_copy nope # why", "zero_copy yes # why"},
        {"zero_copy no", "zero_copy no\nzero_copy no # why", "yes\n# zero_copy no # why"},
        {"zero_copy no", "# why", "# why"},
        {"\nend\n", " # why", "blur # why\n"},
        {"\ndevice ", "\n# why\ndevice Other ", "# tuned host"},
        {"clferry-profile 1", "rubbish", "clferry-profile 1"},
    };
    const struct fy_profile measured = dev->profile;
    for (size_t i = 0; i < FY_COUNT(edits); i++) {
        write_profile(replaced(format_1(), edits[i][0], edits[i][1]));
        OK(fy_profile_save(profile_path, &dev->caps, &measured, &err));
        CONTAINS(read_text(profile_path), edits[i][2]);
        reopen_on(profile_path);
        REQUIRE(dev->profile_loaded && !*warnings, "%s", warnings);
    }
}

TEST(a_file_that_would_grow_too_large_to_load_stays_as_it_is) {
    char *text = calloc(64 * KiB + 1, 1);
    memcpy(memset(text, '#', 64 * KiB), format_1(), strlen(format_1()));
    write_profile(text);
    reopen_on(profile_path);
    tune_as("sharpen");
    CONTAINS(device_info().last_fallback, "64 KiB");
    require_text(text);
    free(text);
}

TEST(links_are_followed_and_lock_the_targets_folder) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/shared", scratch);
    assert_int_equal(mkdir(folder, 0700) | symlink("shared/target", profile_path), 0);
    struct fy_folder_lock lock;
    assert_true(fy_folder_lock(profile_path, 0, &lock));
    int rival = open(folder, O_RDONLY);
    assert_int_equal(flock(rival, LOCK_EX | LOCK_NB), -1);
    close(rival);
    fy_folder_unlock(&lock);

    reopen_on(profile_path);
    tune_as("first");
    tune_as("second");
    struct stat status;
    assert_true(lstat(profile_path, &status) == 0 && S_ISLNK(status.st_mode));
    CONTAINS(read_text(profile_path), TUNED "first\n" TUNED "second");
}

TEST(a_pipe_is_written_to_and_never_waited_for) {
    assert_int_equal(mkfifo(profile_path, 0600), 0);
    reopen_on(profile_path);
    tune_as("unheard");
    CONTAINS(device_info().last_fallback, "unheard");

    char text[4096] = "";
    int reader = open(profile_path, O_RDONLY | O_NONBLOCK);
    OK(fy_profile_save(profile_path, &dev->caps, &dev->profile, &err));
    assert_true(read(reader, text, sizeof text - 1) > 0);
    close(reader);
    CONTAINS(text, "unheard\nend\n");
    struct stat status;
    assert_true(stat(profile_path, &status) == 0 && S_ISFIFO(status.st_mode));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_FILES(a_saved_profile_is_found_again),
        WITH_FILES(a_contradiction_is_not_saved),
        WITH_FILES(tuning_changes_one_line_and_keeps_its_comment),
        WITH_FILES(new_lines_end_as_the_files_own_do),
        WITH_FILES(any_name_comes_back_as_it_was),
        WITH_FILES(a_name_with_an_unquoted_hash_keeps_its_own_tuning),
        WITH_FILES(the_oldest_tuning_makes_room_but_its_comment_stays),
        WITH_FILES(tuning_leaves_a_file_that_does_not_load_alone_and_says_so),
        WITH_FILES(a_probe_replaces_the_values_and_keeps_the_rest),
        WITH_FILES(a_probe_mends_a_damaged_file),
        WITH_FILES(a_file_that_would_grow_too_large_to_load_stays_as_it_is),
        WITH_FILES(links_are_followed_and_lock_the_targets_folder),
        WITH_FILES(a_pipe_is_written_to_and_never_waited_for),
    };
    return RUN_WITH_CONTEXT(tests);
}
