/* Wine gives every process high integrity, so the Khronos loader takes layers from the registry only. The tests
 * register this one. It stands in for the loader's reading of OPENCL_LAYERS: it loads the first entry as the loader
 * would, in the system's code page, and hands the loader that layer's table. No call passes through it. */
#include <CL/cl.h>
#include <string.h>
#include <windows.h>

#define EXPORT __declspec(dllexport)

typedef cl_int get_info(cl_uint, size_t, void *, size_t *);
typedef cl_int init(cl_uint, const void *, cl_uint *, const void **, const cl_properties *);
typedef cl_int deinit(void);

static HMODULE layer;

EXPORT cl_int clGetLayerInfo(cl_uint what, size_t room, void *to, size_t *needed) {
    char paths[4096] = "";
    GetEnvironmentVariableA("OPENCL_LAYERS", paths, sizeof paths);
    paths[strcspn(paths, ";")] = '\0';
    if (!*paths || !(layer = LoadLibraryA(paths)))
        return CL_INVALID_VALUE;
    return ((get_info *)(void *)GetProcAddress(layer, "clGetLayerInfo"))(what, room, to, needed);
}

EXPORT cl_int clInitLayerWithProperties(cl_uint count, const void *next, cl_uint *our_count, const void **ours,
                                        const cl_properties *properties) {
    return ((init *)(void *)GetProcAddress(layer, "clInitLayerWithProperties"))(count, next, our_count, ours,
                                                                                properties);
}

EXPORT cl_int clDeinitLayer(void) {
    return ((deinit *)(void *)GetProcAddress(layer, "clDeinitLayer"))();
}
