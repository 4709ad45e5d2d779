/* The functions that a redirected library exports in place of its own. */
#include "layer/preload/preload.h"

struct fy_library fy_libraries[FY_MOST_LIBRARIES];

#define EACH_LIBRARY(X, ...) \
    X(0, __VA_ARGS__)        \
    X(1, __VA_ARGS__)        \
    X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__) X(7, __VA_ARGS__)

#define CALLER __builtin_return_address(0)

#define DEFINE_STUB(index, result, name, ...)                                                  \
    static result CL_API_CALL stub_##index##_##name(FY_PARAMETERS(__VA_ARGS__)) {              \
        return fy_dispatch_for(&fy_libraries[index], CALLER)->name(FY_ARGUMENTS(__VA_ARGS__)); \
    }
#define DEFINE_STUBS(...) EACH_LIBRARY(DEFINE_STUB, __VA_ARGS__)
FY_OBJECT_CALLS(DEFINE_STUBS)
FY_CALLS_ON_PLATFORM(DEFINE_STUBS)

#define DEFINE_SPECIAL_STUBS(index, ...)                                                                          \
    static cl_int CL_API_CALL stub_##index##_clGetPlatformIDs(cl_uint room, cl_platform_id *to, cl_uint *count) { \
        return fy_list_platforms(&fy_libraries[index], room, to, count);                                          \
    }                                                                                                             \
    static void *CL_API_CALL stub_##index##_clGetExtensionFunctionAddress(const char *name) {                     \
        return fy_find_extension(&fy_libraries[index], CALLER, name);                                             \
    }
EACH_LIBRARY(DEFINE_SPECIAL_STUBS, )

#define LIST_STUB(index, name) [index].name = stub_##index##_##name,
#define LIST_STUBS(result, name, ...) EACH_LIBRARY(LIST_STUB, name)
const cl_icd_dispatch fy_stubs[FY_MOST_LIBRARIES] = {EACH_LIBRARY(LIST_STUB, clGetPlatformIDs)
                                                         FY_WRAPPED_CALLS(LIST_STUBS)};
