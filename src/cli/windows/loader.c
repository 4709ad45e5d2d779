/* How a layer gets into a program on Windows: through the OpenCL loader alone. */
#include "cli/command.h"

bool prepare_layer(const char *layer, const struct arguments *arguments, char folder[FY_PATH_BYTES]) {
    (void)arguments;
    int cause = fy_layer_folder(folder);
    if (cause) {
        complain("the OpenCL loader cannot take clferry's path, which is too long or has a semicolon or a character "
                 "outside the system's code page; move clferry to another folder");
        return false;
    }
    char path[2 * FY_PATH_BYTES];
    snprintf(path, sizeof path, "%s" FY_PATH_SEPARATOR "%s", folder, layer);
    if (fy_file_status(path).is_regular)
        return true;
    complain("%s is missing from %s; install clferry again", layer, folder);
    return false;
}

const char *why_unattached(const struct arguments *arguments) {
    const char *obstacle = fy_preload_obstacle(arguments->program[0]);
    if (obstacle)
        return obstacle;
    if (fy_is_elevated())
        return "the program ran with high integrity, as under \"Run as administrator\", where the OpenCL loader "
               "ignores "
               "OPENCL_LAYERS; start clferry from a prompt that is not elevated";
    return "the program made no OpenCL call, or its OpenCL.dll takes no layers, or it made them in a child that is "
           "32-bit, has a cleared environment or runs with high integrity, where the loader ignores OPENCL_LAYERS";
}
