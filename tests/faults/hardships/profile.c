/* The profile's file, in a folder that cannot take it or that many processes write to. */
#include "hardships.h"

#include "../usage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WRITERS = 6, TUNINGS_EACH = 8 };

static bool is_disk_full;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __real_fsync(int descriptor);
int __wrap_fsync(int descriptor) {
    errno = ENOSPC;
    return is_disk_full ? -1 : __real_fsync(descriptor);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void tune_as(ferry_device *dev, const char *name) {
    static char data[KiB];
    const struct ferry_array arrays[] = {{.data = data, .role = FERRY_IN, .row_bytes = sizeof data}};
    const struct ferry_call_params *work = ferry_call_params(.enqueue = do_nothing, .rows = 1, FERRY_ARRAYS(arrays),
                                                             .band_rows = 1, .strategy = "staged", .name = name);
    OK(ferry_tune(dev, ferry_tune_params(.call = work), &err));
    REQUIRE(fy_tuned_find(&dev->profile, name), "the device has not kept the tuning");
}

static char cache[128];

static ferry_device *open_with_cache(const char *name) {
    ferry_device *dev;
    snprintf(cache, sizeof cache, "%s/%s", scratch_folder(), name);
    setenv("XDG_CACHE_HOME", cache, true);
    OK(ferry_open(NULL, &dev, &err));
    return dev;
}

/* Also checks that the profile is all there is in its folder. */
static size_t saved_tunings(const ferry_device *dev) {
    char path[PATH_MAX];
    struct fy_profile profile;
    OK(fy_profile_path(&dev->caps, path, &err));
    OK(fy_profile_load(path, &dev->caps, &profile, NULL, &err));
    *strrchr(path, '/') = '\0';
    REQUIRE(entries_of(path) == 1, "a draft has been left behind");
    return profile.tuned_count;
}

static void expect_unsaved(ferry_device *dev, const char *name, const char *cause) {
    tune_as(dev, name);
    struct ferry_device_info info = device_info(dev);
    REQUIRE(strstr(info.last_fallback, name) && strstr(info.last_fallback, cause), "the fallback is: %s",
            info.last_fallback);
}

void unusable_cache(void) {
    drop_privileges();
    ferry_device *dev = open_with_cache("file");
    close(creat(cache, 0600));
    expect_unsaved(dev, "first", "Not a directory");
    ferry_close(&dev);

    dev = open_with_cache("folder");
    tune_as(dev, "saved");
    chmod(dev->settings.profile, 0400);
    expect_unsaved(dev, "second", "Permission denied");
    chmod(dev->settings.profile, 0600);

    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max});
    tune_as(dev, "third");
    setrlimit(RLIMIT_FSIZE, &limit);
    REQUIRE(strstr(device_info(dev).last_fallback, "File too large"), "the limit has gone unnoticed");

    is_disk_full = true;
    expect_unsaved(dev, "fourth", "No space left");
    is_disk_full = false;
    REQUIRE(saved_tunings(dev) == 1, "the earlier profile has not survived");
    ferry_close(&dev);
}

static int start_line[2];

static void write_tunings(void) {
    ferry_device *dev = open_with_cache("shared");
    char name[32];
    close(start_line[1]);
    REQUIRE(read(start_line[0], name, 1) == 0, "a false start");
    for (int i = 0; i < TUNINGS_EACH; i++) {
        snprintf(name, sizeof name, "%d of %ld", i, (long)getpid());
        tune_as(dev, name);
        /* Nobody may ever read a torn file. */
        ferry_device *reader;
        OK(ferry_open(ferry_open_params(.queue = ferry_cl_queue(dev)), &reader, &err));
        REQUIRE(fy_tuned_find(&reader->profile, name), "a tuning is lost: %s", reader->profile_note);
        ferry_close(&reader);
    }
    REQUIRE(!device_info(dev).fallbacks, "%s", device_info(dev).last_fallback);
    ferry_close(&dev);
}

/* Each writer closes its end of the pipe when it is ready, so all start together. */
void many_writers(void) {
    pid_t writers[WRITERS];
    REQUIRE(pipe(start_line) == 0, "no pipe: %m");
    for (size_t i = 0; i < WRITERS; i++)
        writers[i] = start_child(write_tunings);
    close(start_line[1]);
    for (size_t i = 0; i < WRITERS; i++)
        await_child(writers[i]);
    ferry_device *dev = open_with_cache("shared");
    REQUIRE(saved_tunings(dev) == (size_t)WRITERS * TUNINGS_EACH, "a tuning is lost");
    ferry_close(&dev);
}
