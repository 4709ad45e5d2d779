/* Files on Windows, and the profile's place. */
#include "posix.h"

#include "device/profile/files.h"
#include "os/windows/path.h"

#include <dirent.h>
#include <errno.h>

static size_t files_in_scratch(void) {
    size_t count = 0;
    DIR *folder = opendir(scratch);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return count;
}

/* Removes a file and the folders above it, which remove_scratch could not name. */
static void remove_with_folders(const char *file, size_t folders) {
    struct fy_path path;
    assert_int_equal(fy_path_resolve(file, &path), 0);
    assert_true(DeleteFileW(path.text));
    for (size_t i = 0; i < folders; i++) {
        *wcsrchr(path.text, L'\\') = L'\0';
        assert_true(RemoveDirectoryW(path.text));
    }
}

TEST(the_profile_is_in_localappdata_whatever_the_users_name) {
    wchar_t folder[FY_PATH_BYTES];
    assert_int_equal(fy_widen(scratch, folder, FY_PATH_BYTES), 0);
    assert_int_equal(wcscat_s(folder, FY_PATH_BYTES, L"\\Zo\u00EB \u65E5\u672C"), 0);
    assert_true(SetEnvironmentVariableW(L"LOCALAPPDATA", folder));
    char path[FY_PATH_BYTES];
    OK(fy_profile_path(&dev->caps, path, &err));
    CONTAINS(path, "\\Zo\u00EB \u65E5\u672C\\clferry\\");
    OK(fy_profile_save(path, &dev->caps, &dev->profile, &err));
    assert_int_not_equal(GetFileAttributesW(folder), INVALID_FILE_ATTRIBUTES);
    reopen_on(NULL);
    assert_true(dev->profile_loaded);
    remove_with_folders(path, 2);

    assert_true(SetEnvironmentVariableW(L"LOCALAPPDATA", L"relative"));
    REFUSED(fy_profile_path(&dev->caps, path, &err), FERRY_FAILED, "LOCALAPPDATA");
    assert_true(SetEnvironmentVariableW(L"LOCALAPPDATA", NULL));
    REFUSED(fy_profile_path(&dev->caps, path, &err), FERRY_FAILED, "LOCALAPPDATA");
}

TEST(a_path_may_be_longer_than_260_characters) {
    char path[FY_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%0200d\\%0200d/profile", scratch, 1, 2);
    OK(fy_profile_save(path, &dev->caps, &dev->profile, &err));
    reopen_on(path);
    assert_true(dev->profile_loaded);
    remove_with_folders(path, 2);
}

static void expect_round_trip(const char *given, const wchar_t *resolved, const char *text) {
    struct fy_path path;
    char found[FY_PATH_BYTES];
    assert_int_equal(fy_path_resolve(given, &path), 0);
    assert_int_equal(wcscmp(path.text, resolved), 0);
    assert_int_equal(fy_path_text(&path, found), 0);
    assert_string_equal(found, text);
}

TEST(paths_take_the_form_that_has_no_limit) {
    expect_round_trip("C:/none/../absent", L"\\\\?\\C:\\absent", "C:\\absent");
    expect_round_trip("\\\\?\\C:\\absent", L"\\\\?\\C:\\absent", "C:\\absent");
    expect_round_trip("NUL", L"\\\\.\\NUL", "\\\\.\\NUL");
    char found[FY_PATH_BYTES];
    static const struct fy_path share = {L"\\\\?\\UNC\\server\\share\\file"};
    assert_int_equal(fy_path_text(&share, found), 0);
    assert_string_equal(found, "\\\\server\\share\\file");
}

TEST(bytes_are_written_and_read_as_they_are) {
    const char data[] = "a\nb\r\n\x1A after what ends a text file";
    char found[2 * sizeof data];
    size_t bytes;
    assert_int_equal(fy_file_write(profile_path, data, sizeof data), 0);
    assert_int_equal(fy_file_read(profile_path, found, sizeof found, &bytes), 0);
    assert_int_equal(bytes, sizeof data);
    SAME(found, data, sizeof data);
}

TEST(the_old_file_stays_until_the_commit) {
    struct fy_file file;
    write_profile("old");
    for (int commits = 0; commits < 2; commits++) {
        assert_int_equal(fy_file_open(profile_path, &file), 0);
        assert_true(fputs("new", file.stream) >= 0 && fflush(file.stream) == 0);
        assert_string_equal(read_text(profile_path), "old");
        if (commits)
            assert_int_equal(fy_file_commit(&file), 0);
        else
            fy_file_discard(&file);
        assert_int_equal(files_in_scratch(), 1);
    }
    assert_string_equal(read_text(profile_path), "new");
}

static void *close_soon(void *file) {
    fy_sleep(0.01);
    fclose(file);
    return NULL;
}

TEST(a_file_that_is_held_open_is_waited_for_or_left_whole) {
    write_profile("old");
    FILE *reader = fopen(profile_path, "r");
    assert_int_not_equal(fy_file_write(profile_path, "new", 3), 0);
    assert_string_equal(read_text(profile_path), "old");
    assert_int_equal(files_in_scratch(), 1);

    fy_thread closer;
    assert_int_equal(fy_thread_start(&closer, "closer", close_soon, reader), 0);
    double began = fy_seconds();
    int cause = fy_file_write(profile_path, "new", 3);
    fy_thread_join(closer);
    /* On a busy machine the reader may outlast the wait. */
    assert_true(cause ? fy_seconds() - began > 1 : strcmp(read_text(profile_path), "new") == 0);
}

TEST(what_cannot_be_read_or_written_says_why) {
    char data[8];
    char path[FY_PATH_BYTES];
    size_t bytes;
    snprintf(path, sizeof path, "%s/absent/file", scratch);
    assert_int_equal(fy_file_read(path, data, sizeof data, &bytes), ENOENT);
    assert_int_equal(fy_file_write(path, "", 0), ENOENT);
    assert_int_equal(fy_file_read(scratch, data, sizeof data, &bytes), EISDIR);
    assert_int_equal(fy_file_write(scratch, "", 0), EISDIR);
    assert_int_equal(fy_file_write("Zo\xEB", "", 0), EILSEQ);
    assert_int_equal(fy_file_write("", "", 0), ENOENT);
    assert_int_equal(fy_file_read("CON", data, sizeof data, &bytes), 0);
    assert_int_equal(bytes, 0);
    assert_int_equal(fy_file_write("NUL", "gone", 4), 0);
    assert_int_equal(files_in_scratch(), 0);
}

static void *try_lock(void *is_locked) {
    static struct fy_folder_lock lock;
    char other[FY_PATH_BYTES];
    snprintf(other, sizeof other, "%s\\.\\other", scratch);
    if ((*(bool *)is_locked = fy_folder_lock(other, 0.01, &lock)))
        fy_folder_unlock(&lock);
    return NULL;
}

static bool another_thread_gets_the_lock(void) {
    bool is_locked;
    fy_thread rival;
    assert_int_equal(fy_thread_start(&rival, "rival", try_lock, &is_locked), 0);
    fy_thread_join(rival);
    return is_locked;
}

TEST(a_folder_has_one_lock_and_no_lock_file) {
    struct fy_folder_lock lock;
    assert_true(fy_folder_lock(profile_path, 0, &lock));
    assert_false(another_thread_gets_the_lock());
    assert_int_equal(files_in_scratch(), 0);
    fy_folder_unlock(&lock);
    assert_true(another_thread_gets_the_lock());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_FILES(the_profile_is_in_localappdata_whatever_the_users_name),
        WITH_FILES(a_path_may_be_longer_than_260_characters),
        WITH_FILES(paths_take_the_form_that_has_no_limit),
        WITH_FILES(bytes_are_written_and_read_as_they_are),
        WITH_FILES(the_old_file_stays_until_the_commit),
        WITH_FILES(a_file_that_is_held_open_is_waited_for_or_left_whole),
        WITH_FILES(what_cannot_be_read_or_written_says_why),
        WITH_FILES(a_folder_has_one_lock_and_no_lock_file),
    };
    return RUN_WITH_CONTEXT(tests);
}
