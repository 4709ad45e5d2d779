/* Reading a profile that an earlier release saved, or that a person has edited. */
#include "files.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static struct fy_profile loaded;
static struct fy_profile_remarks remarks;

static void load_edited(const char *from, const char *to) {
    write_profile(replaced(format_1(), from, to));
    reopen_on(profile_path);
}

static void require_tuning(const struct fy_profile *profile, const char *name, const char *strategy, size_t bytes) {
    const struct fy_tuned *tuned = fy_tuned_find(profile, name);
    REQUIRE(tuned, "\"%s\" is not tuned", name);
    assert_string_equal(tuned->strategy, strategy);
    assert_int_equal(tuned->band_bytes, bytes);
}

static void require_format_1(void) {
    REQUIRE(device_info().profile_loaded && !*warnings, "%s", warnings);
    assert_true(dev->profile.shares_alloc && !dev->profile.shares_plain && dev->profile.shares_use_alignment == 64);
    assert_true(dev->profile.stage_min_bytes[FY_TO_HOST] == MiB && dev->profile.map_copy_min_bytes[0] == FY_NEVER);
    assert_int_equal(dev->profile.copy_threads, 12);
    assert_true(device_info().copy_threads <= dev->usable_cpus);
    require_tuning(&dev->profile, "blur", "host", 4 * MiB);
}

TEST(the_first_releases_profile_opens_whole) {
    const struct fy_caps caps = {.platform = "Strict",
                                 .name = "Strict Intel Tiger Lake",
                                 .driver = "3.1+debian",
                                 .claims_unified_memory = true,
                                 .forces_host_memory = true};
    OK(fy_profile_load(SAVED_PROFILES "/format-1.profile", &caps, &loaded, &remarks, &err));
    assert_string_equal(remarks.skipped.text, "");
    assert_null(remarks.contradiction);
    assert_int_equal(loaded.reuse_device_min_bytes, FY_NEVER);
    require_tuning(&loaded, "blur", "shared", 8388609);
    require_tuning(&loaded, "blur #2", "shared", 4194305);
    require_tuning(&loaded, "edge  detect", "shared", 4194305);
    require_tuning(&loaded, "c#", "shared", 4194305);

    /* Every key was read: saved into a new file, they give the same lines. */
    loaded.tuned_count = 0;
    OK(fy_profile_save(profile_path, &caps, &loaded, &err));
    char *saved = strdup(read_text(profile_path));
    *strstr(saved, "reuse_device_min_bytes") = '\0';
    CONTAINS(read_text(SAVED_PROFILES "/format-1.profile"), saved);
    free(saved);
}

TEST(a_contradiction_is_resolved_and_named) {
    const struct fy_caps caps = {.platform = "Strict", .name = "Strict Discrete GPU", .driver = "3.1+debian"};
    OK(fy_profile_load(SAVED_PROFILES "/format-1-contradictory.profile", &caps, &loaded, &remarks, &err));
    assert_false(loaded.zero_copy);
    CONTAINS(remarks.contradiction, "zero_copy needs");

    load_edited("map_read_min_bytes infinite", "map_read_min_bytes 0");
    assert_true(dev->profile_loaded && dev->profile.map_copy_min_bytes[FY_TO_HOST] == FY_NEVER);
    CONTAINS(device_info().profile_note, "need shares_plain");
}

TEST(a_comment_may_end_any_line) {
    static const char *const comments[] = {" # mine\n", "#mine\n", "\t# it's \"mine\" # too \r\n", " #\n"};
    for (size_t i = 0; i < FY_COUNT(comments); i++) {
        char text[4096] = "";
        for (const char *line = format_1(); *line; line = strchr(line, '\n') + 1)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%.*s%s", (int)strcspn(line, "\n"), line,
                     comments[i]);
        write_profile(text);
        reopen_on(profile_path);
        require_format_1();
    }
}

TEST(a_device_may_have_a_hash_in_its_name) {
    struct fy_caps caps = dev->caps;
    snprintf(caps.name, sizeof caps.name, "GPU #2");
    OK(fy_profile_save(profile_path, &caps, &dev->profile, &err));
    write_profile(replaced(read_text(profile_path), "GPU #2", "GPU #2 # the left one"));
    OK(fy_profile_load(profile_path, &caps, &loaded, NULL, &err));
    snprintf(caps.name, sizeof caps.name, "GPU #3");
    REFUSED(fy_profile_load(profile_path, &caps, &loaded, NULL, &err), FERRY_INVALID, "made for");
}

TEST(a_profile_survives_editors) {
    static const char *const edits[][2] = {
        {"", ""},
        {"clferry", "\xEF\xBB\xBF"
                    "clferry"},
        {"clferry", "\xEF\xBB\xBF# mine\n\n \t\r\nclferry"},
        {"1\n", "1\r\n"},
        {"blur\n", "blur \t\r\n"},
        {"_read_min_bytes 1048576", "_read_min_bytes\t1 MiB  # measured"},
        {"zero_copy no", "  Zero_Copy   False "},
        {"tuned host 4194304 blur", "TUNED\tHost\t4m\tblur"},
        {"4194304 blur", "4 MiB blur"},
        {"4194304 blur", "4M \"blur\" # quoted"},
        {"tuned host 4194304 blur\nend\n", "tuned svm 1M blur\nend\ntuned host 4M blur"},
    };
    for (size_t i = 0; i < FY_COUNT(edits); i++) {
        load_edited(edits[i][0], edits[i][1]);
        require_format_1();
    }
    char *text = strdup(format_1());
    for (char *at = text; at < strstr(text, "blur"); at++)
        *at = (char)toupper(*at);
    write_profile(text);
    free(text);
    reopen_on(profile_path);
    require_format_1();
}

TEST(a_line_that_the_rest_can_do_without_is_skipped_and_named) {
    static const char *const edits[][3] = {
        {"tuned host", "tuned hots", "line 21 (tuned): \"hots\" is no strategy"},
        {"4194304", "4x", "line 21 (tuned): \"4x\" is not a size"},
        {"4194304 blur", "4194304", "line 21 (tuned): a strategy, a band size and a name"},
        {"tuned host", "tuend host", "line 21 (tuend): the key is unknown"},
    };
    for (size_t i = 0; i < FY_COUNT(edits); i++) {
        load_edited(edits[i][0], edits[i][1]);
        assert_true(dev->profile_loaded && dev->profile.copy_threads == 12 && !dev->profile.tuned_count);
        CONTAINS(warnings, edits[i][2]);
    }
}

TEST(a_damaged_or_foreign_profile_is_ignored_with_a_logged_reason) {
    static const char *const edits[][3] = {
        {"blur\nend\n", "bl", "cut short"},
        {"profile 1", "profile 2", "format 2 is unknown"},
        {"clferry-profile 1", "<html>", "begins with"},
        {"\ndevice ", "\ndevice Other ", "made for \"Other"},
        {"\ndriver ", "\ndriver 0.", "made for \"0."},
        {"\nprobed", ".1\nprobed", "line 4 (driver): made for"},
        {"zero_copy no", "zero_copy maybe", "line 6 (zero_copy): \"maybe\""},
        {"zero_copy no", "zerocopy no", "zero_copy is missing"},
        {"zero_copy no", "zero_copy=no", "line 6 (zero_copy=no)"},
        {"end\n", "copy_threads 2\nend\n", "twice"},
        {"threads 12", "threads 0", "from 1 to 64"},
        {"alignment 64", "alignment 0", "power of two"},
        {"262144", "-5", "not a size"},
    };
    size_t measured = dev->profile.shares_use_alignment;
    for (size_t i = 0; i < FY_COUNT(edits); i++) {
        load_edited(edits[i][0], edits[i][1]);
        assert_false(device_info().profile_loaded);
        assert_true(dev->profile.shares_use_alignment == measured);
        CONTAINS(warnings, edits[i][2]);
        CONTAINS(device_info().profile_note, edits[i][2]);
    }
    reopen_on(write_scratch_file("binary", "c\0l\0", 4));
    CONTAINS(warnings, "not UTF-8");
    char *large = memset(malloc(65 * KiB), '#', 65 * KiB);
    reopen_on(write_scratch_file("large", large, 65 * KiB));
    free(large);
    CONTAINS(warnings, "larger than 64 KiB");
    reopen_on(scratch);
    CONTAINS(warnings, "Is a directory");
}

TEST(a_device_or_a_pipe_is_not_read) {
    reopen_on("/dev/zero");
    CONTAINS(warnings, "not a regular file");

    assert_int_equal(mkfifo(profile_path, 0600), 0);
    reopen_on(profile_path);
    CONTAINS(warnings, "not a regular file");
    int fifo = open(profile_path, O_RDWR | O_NONBLOCK);
    char byte = 'x';
    assert_int_equal(write(fifo, &byte, 1), 1);
    reopen_on(profile_path);
    assert_int_equal(read(fifo, &byte, 1), 1);
    close(fifo);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_FILES(the_first_releases_profile_opens_whole),
        WITH_FILES(a_contradiction_is_resolved_and_named),
        WITH_FILES(a_comment_may_end_any_line),
        WITH_FILES(a_device_may_have_a_hash_in_its_name),
        WITH_FILES(a_profile_survives_editors),
        WITH_FILES(a_line_that_the_rest_can_do_without_is_skipped_and_named),
        WITH_FILES(a_damaged_or_foreign_profile_is_ignored_with_a_logged_reason),
        WITH_FILES(a_device_or_a_pipe_is_not_read),
    };
    return RUN_WITH_CONTEXT(tests);
}
