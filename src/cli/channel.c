#include "cli/channel.h"

#include "cli/output.h"
#include "layer/attach/channel.h"

#include <ftw.h>
#include <stdlib.h>

bool channel_open(struct channel *channel) {
    const char *parent = getenv("TMPDIR");
    char absolute[PATH_MAX];
    parent = parent && *parent ? parent : P_tmpdir;
    if (realpath(parent, absolute) &&
        snprintf(channel->folder, sizeof channel->folder, "%s/clferry-XXXXXX", absolute) > 0 &&
        mkdtemp(channel->folder) && setenv(FY_FOLDER_VARIABLE, channel->folder, 1) == 0)
        return true;
    complain("cannot make a folder in %s: %m; set TMPDIR to one that you can write to", parent);
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void channel_close(const struct channel *channel) {
    nftw(channel->folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}
