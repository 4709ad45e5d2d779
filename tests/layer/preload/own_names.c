/* A hand-written loader: its pointers and a function of its own have OpenCL's names. */
#include <dlfcn.h>
#include <stddef.h>

int (*clGetPlatformIDs)(unsigned, void **, unsigned *);
void *(*clCreateContext)(void *, unsigned, void **, void *, void *, int *);
void *clCreateBuffer, *clEnqueueReadBuffer;

double clFinish(double share) {
    return share * 2;
}

int use_own_names(void) {
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
    unsigned count = 0;
    int code = 0;
    *(void **)&clGetPlatformIDs = dlsym(library, "clGetPlatformIDs");
    *(void **)&clCreateContext = dlsym(library, "clCreateContext");
    clCreateBuffer = dlsym(library, "clCreateBuffer");
    clEnqueueReadBuffer = dlsym(library, "clEnqueueReadBuffer");
    clGetPlatformIDs(0, NULL, &count);
    return !count || clCreateContext(NULL, 0, NULL, NULL, NULL, &code) || !code || clFinish(1.5) != 3;
}
