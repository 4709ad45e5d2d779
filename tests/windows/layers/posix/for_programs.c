#include "for_programs.h"

#include "programs/harness.h"

#include <windows.h>

#undef fclose

static DWORD protection_for(int protection) {
    return protection & PROT_WRITE ? PAGE_READWRITE : protection ? PAGE_READONLY : PAGE_NOACCESS;
}

void *mmap(void *address, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    (void)flags, (void)descriptor, (void)offset;
    return VirtualAlloc(address, bytes, MEM_RESERVE | MEM_COMMIT, protection_for(protection));
}

int munmap(void *pages, size_t bytes) {
    (void)bytes;
    return VirtualFree(pages, 0, MEM_RELEASE) ? 0 : -1;
}

int mprotect(void *pages, size_t bytes, int protection) {
    return VirtualProtect(pages, bytes, protection_for(protection), &(DWORD){0}) ? 0 : -1;
}

int madvise(void *pages, size_t bytes, int advice) {
    if (advice != MADV_DONTNEED)
        return 0;
    return VirtualFree(pages, bytes, MEM_DECOMMIT) && VirtualAlloc(pages, bytes, MEM_COMMIT, PAGE_READWRITE) ? 0 : -1;
}

/* By descriptor. Only the main thread opens and closes them. */
static struct result {
    char **text;
    size_t *length;
} results[64];

FILE *open_memstream(char **text, size_t *length) {
    char path[MAX_PATH];
    FILE *stream = GetTempFileNameA(".", "tmp", 0, path) ? fopen(path, "w+bD") : NULL;
    if (!stream || (size_t)_fileno(stream) >= sizeof results / sizeof *results)
        abort();
    results[_fileno(stream)] = (struct result){text, length};
    return stream;
}

int close_stream(FILE *stream) {
    struct result *result = &results[_fileno(stream)];
    if (result->text) {
        size_t length = *result->length = (size_t)ftell(stream);
        if (fseek(stream, 0, SEEK_SET) != 0 || !(*result->text = calloc(length + 1, 1)) ||
            fread(*result->text, 1, length, stream) != length)
            abort();
    }
    *result = (struct result){0};
    return fclose(stream);
}

int only_on_linux(int unused, ...) {
    (void)unused;
    fail(__FILE__, __LINE__, "Linux");
}
