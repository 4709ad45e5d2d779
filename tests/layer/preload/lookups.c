/* Prints what it learns from the dynamic linker, before and after it opens the OpenCL library that it is given. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int clFinish(void *queue) __attribute__((weak));

static void show(const char *what, const void *found) {
    const char *error = dlerror();
    printf("%s: %s, %s\n", what, found ? "found" : "absent", error ? error : "no error");
}

static void look_round(void) {
    show("weak", (void *)clFinish);
    show("default", dlsym(RTLD_DEFAULT, "clFinish"));
    show("next", dlsym(RTLD_NEXT, "clCreateBuffer"));
    show("program", dlsym(dlopen(NULL, RTLD_NOW), "clEnqueueReadBuffer"));
    show("layer", dlsym(RTLD_DEFAULT, "clInitLayer"));
    printf("free: %d\n", dlsym(RTLD_DEFAULT, "free") == (void *)free);
}

int main(int count, char **words) {
    show("start", NULL);
    look_round();
    void *library = count > 1 ? dlopen(words[1], RTLD_NOW) : NULL;
    if (!library)
        return 2;
    look_round();
    dlclose(library);
    show("closed", dlopen(words[1], RTLD_NOW | RTLD_NOLOAD));

    library = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
    look_round();
    show("extension", dlsym(library, "clNoSuchCall"));
    show("newer call", dlsym(library, "clSVMAlloc"));
    printf("one address: %d\n", dlsym(library, "clFinish") == dlsym(RTLD_DEFAULT, "clFinish"));

    /* An error stays pending over OpenCL calls. */
    int (*list_platforms)(unsigned, void **, unsigned *) = dlsym(library, "clGetPlatformIDs");
    int (*list_devices)(void *, unsigned long long, unsigned, void **, unsigned *) = dlsym(library, "clGetDeviceIDs");
    void *(*create)(void *, unsigned, void **, void *, void *, int *) = dlsym(library, "clCreateContext");
    void *platform;
    void *device;
    list_platforms(1, &platform, NULL);
    list_devices(platform, 0xFFFFFFFF, 1, &device, NULL);
    void *missing = dlopen("libmissing.so", RTLD_NOW);
    void *context = create(NULL, 0, &device, NULL, NULL, NULL);
    show("pending", missing ? missing : context);
    return 0;
}
