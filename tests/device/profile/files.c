#include "files.h"

#include <stdio.h>

enum { TEXT_BYTES = 70000 };

char profile_path[PATH_MAX];

int open_with_files(void **state) {
    int status = make_scratch(state) | open_device(state);
    snprintf(profile_path, sizeof profile_path, "%s/profile", scratch);
    return status;
}

int close_with_files(void **state) {
    return remove_scratch(state) | close_device(state);
}

const char *read_text(const char *path) {
    static char text[TEXT_BYTES];
    FILE *file = fopen(path, "r");
    REQUIRE(file, "cannot read %s", path);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

const char *replaced(const char *text, const char *from, const char *to) {
    static char result[TEXT_BYTES];
    static char draft[TEXT_BYTES];
    const char *at = strstr(text, from);
    REQUIRE(at, "the profile lacks %s", from);
    snprintf(draft, sizeof draft, "%.*s%s%s", (int)(at - text), text, to, at + strlen(from));
    return memcpy(result, draft, sizeof result);
}

const char *format_1(void) {
    static char text[2048];
    snprintf(text, sizeof text,
             "clferry-profile 1\nplatform %s\ndevice %s\ndriver %s\nprobed yes\nzero_copy no\nshares_plain no\n"
             "shares_alloc yes\nshares_use_alignment 64\nkeeps_released_pages yes\npins_in_place yes\nsvm_max_bytes 0\n"
             "import_min_bytes infinite\nhost_in_min_bytes 262144\nhost_out_min_bytes 0\n"
             "stage_write_min_bytes 2097152\nstage_read_min_bytes 1048576\nmap_write_min_bytes infinite\n"
             "map_read_min_bytes infinite\ncopy_threads 12\ntuned host 4194304 blur\nend\n",
             dev->caps.platform, dev->caps.name, dev->caps.driver);
    return text;
}

void write_profile(const char *text) {
    write_scratch_file("profile", text, strlen(text));
}

void reopen_on(const char *path) {
    ferry_close(&dev);
    warnings[0] = '\0';
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = path, .log = collect_warning), &dev, &err));
}

static int do_nothing(void *user, const struct ferry_band *band) {
    (void)user, (void)band;
    return 0;
}

void tune_as(const char *name) {
    static char data[8 * KiB];
    const struct ferry_array arrays[] = {{.data = data, .role = FERRY_IN, .row_bytes = sizeof data}};
    const struct ferry_call_params *work = ferry_call_params(.enqueue = do_nothing, .rows = 1, FERRY_ARRAYS(arrays),
                                                             .band_rows = 1, .strategy = "staged", .name = name);
    OK(ferry_tune(dev, ferry_tune_params(.call = work), &err));
}
