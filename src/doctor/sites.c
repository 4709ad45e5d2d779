/* Which frame of a stack is the programmer's own. */
#include "doctor/diagnosis.h"

#include <inttypes.h>

/* Higher is nearer to what the program's author wrote. A dependency has source, but likely somebody else's. */
enum rank { RUNTIME, BINDING, WITHOUT_SOURCE, DEPENDENCY, OWN };

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool has_any(const char *text, const char *const *parts) {
    for (; *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

static bool starts_with_any(const char *text, const char *const *starts) {
    for (; *starts; starts++)
        if (!strncmp(text, *starts, strlen(*starts)))
            return true;
    return false;
}

/* The name of a C++ template begins with the type that it returns. */
static const char *without_return_type(const char *function) {
    const char *name = function;
    int depth = 0;
    for (const char *at = function; *at && strncmp(at, "operator", strlen("operator")) != 0; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (*at == ' ' && !depth)
            name = at + 1;
    }
    return name;
}

static enum rank rank_python(const char *file) {
    const char *suffix = strrchr(file, '.');
    bool is_installed = strstr(file, "-packages/");
    if (is_installed ? has_any(file, LIST("/pyopencl/", "/pytools/", "/cv2/", "/numpy/", "/pyclblast/"))
                     : has_any(file, LIST("/lib/python3", "/lib64/python3", "<frozen ", "<pyopencl", "<generated")))
        return BINDING;
    /* Without a suffix it is a package's launcher, or a string given to exec. */
    return is_installed || (!(suffix && !strncmp(suffix, ".py", 3)) && !strstr(file, "python-input")) ? DEPENDENCY
                                                                                                      : OWN;
}

/* The start-up code of Windows' C libraries is linked into the program, with its lines. */
static bool is_windows_runtime(const struct fy_frame *frame) {
    return strcasestr(frame->module, ":/windows/system32/") || strcasestr(frame->module, "/clferry.dll") ||
           (strcasestr(frame->module, ".exe") && (strstr(frame->function, "CRTStartup") ||
                                                  starts_with_any(frame->function, LIST("__scrt_", "invoke_main"))));
}

static enum rank rank_of(const struct fy_frame *frame) {
    const char *module = frame->module;
    if (frame->is_python)
        return rank_python(frame->file);
    if (has_any(module, LIST("/libc.so", "/libc-", "/libpthread", "/libstdc++", "/libc++", "/ld-linux", "/libffi",
                             "/libclferry", "/libasan", "/libtsan", "/lib-dynload/")) ||
        !strcmp(frame->function, "_start") || is_windows_runtime(frame))
        return RUNTIME;
    if (has_any(module, LIST("/libopencv_", "/libclblast", "/libclBLAS", "/libclFFT", "/libavutil", "/libJOCL",
                             "/libsycl", "/libafopencl", "/libcf4ocl", "-packages/")) ||
        has_any(frame->file, LIST("/usr/include/", "/usr/local/include/", "/include/c++/", "/cl.hpp", "/cl2.hpp",
                                  "/CL/opencl.hpp", "/boost/compute/", "/viennacl/", "/vexcl/", "/opencv2/",
                                  "/clpp11.h", "/compiler-rt/", "/.cargo/registry/", "/rustc/")) ||
        starts_with_any(without_return_type(frame->function),
                        LIST("cl::", "std::", "__gnu_cxx::", "boost::", "cv::", "viennacl::", "vex::", "sycl::",
                             "clblast::", "ferry_", "fy_")))
        return BINDING;
    if (!frame->line)
        return starts_with_any(module, LIST("/usr/lib", "/lib")) && strstr(module, ".so") ? BINDING : WITHOUT_SOURCE;
    return has_any(frame->file, LIST("/third_party/", "/thirdparty/", "/3rdparty/", "/external/", "/vendor/", "/_deps/",
                                     "/vcpkg_installed/", "/.conan"))
               ? DEPENDENCY
               : OWN;
}

/* Linked statically, the library has frames that look like the program's. Those of its external functions show where
 * its sources lie. */
static enum rank rank_in(const struct fy_stack *stack, const struct fy_frame *frame) {
    for (const struct fy_frame *other = stack->frames; other < stack->frames + stack->count; other++) {
        if (!starts_with_any(other->function, LIST("ferry_", "fy_")))
            continue;
        for (const char *at = other->file; (at = strstr(at, "/src/")); at++)
            if (starts_with_any(at + strlen("/src/"),
                                LIST("os/", "memory/", "transfer/", "buffer/", "flow/", "open/")) &&
                !strncmp(frame->file, other->file, (size_t)(at - other->file) + strlen("/src/")))
                return BINDING;
    }
    return rank_of(frame);
}

const struct fy_frame *fy_stack_call(const struct fy_stack *stack) {
    const struct fy_frame *best = NULL;
    enum rank best_rank = RUNTIME;
    for (size_t i = 0; i < stack->count && best_rank != OWN; i++) {
        enum rank rank = rank_in(stack, &stack->frames[i]);
        if (!best || rank > best_rank) {
            best = &stack->frames[i];
            best_rank = rank;
        }
    }
    return best;
}

const struct fy_frame *fy_stack_site(const struct fy_stack *stack) {
    return stack->first_candidate ? &stack->frames[stack->first_candidate] : fy_stack_call(stack);
}

bool fy_stack_runs_foreign_kernel(const struct fy_stack *stack) {
    for (const struct fy_frame *frame = stack->frames; frame < stack->frames + stack->count; frame++) {
        if (rank_of(frame) == OWN)
            return false;
        if (has_any(frame->module, LIST("/libopencv_", "/cv2", "/libclblast", "/libclBLAS", "/libclFFT", "/libavfilter",
                                        "/libafopencl")) ||
            has_any(frame->file, LIST("/pyopencl/array.py", "/pyopencl/elementwise.py", "/pyopencl/reduction.py",
                                      "/boost/compute/algorithm/", "/viennacl/", "/vexcl/")))
            return true;
    }
    return false;
}

const struct fy_frame *fy_stack_caller(const struct fy_stack *stack, const struct fy_frame *frame) {
    while (frame && ++frame < stack->frames + stack->count)
        if (rank_in(stack, frame) == OWN)
            return frame;
    return NULL;
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct fy_place_name fy_name_place(const struct fy_stack *stack) {
    struct fy_place_name name = {"an unknown place"};
    const struct fy_frame *frame = fy_stack_call(stack);
    if (!frame)
        return name;
    const struct fy_frame *caller = frame->helper_mark ? fy_stack_caller(stack, frame) : NULL;
    if (caller)
        snprintf(name.text, sizeof name.text, "%.100s:%" PRIu64 " from %.100s:%" PRIu64, base_name(frame->file),
                 frame->line, base_name(caller->file), caller->line);
    else if (frame->line)
        snprintf(name.text, sizeof name.text, "%.100s:%" PRIu64, base_name(frame->file), frame->line);
    else
        snprintf(name.text, sizeof name.text, "%.100s+%#" PRIx64, base_name(frame->module), frame->address);
    return name;
}
