#include "posix.h"

#include "support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <windows.h>

#undef free

/* The suites compare the bytes of files. */
__attribute__((constructor)) static void default_to_binary_files(void) {
    _fmode = _O_BINARY;
}

static DWORD protection_for(int protection) {
    return protection & PROT_WRITE ? PAGE_READWRITE : protection ? PAGE_READONLY : PAGE_NOACCESS;
}

void *mmap(void *address, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    REQUIRE(!address && !offset, "mmap takes no address and no offset here");
    if (flags & MAP_ANONYMOUS)
        return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, protection_for(protection));
    HANDLE file = (HANDLE)_get_osfhandle(descriptor); /* NOLINT(performance-no-int-to-ptr) */
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    void *view = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, bytes);
    CloseHandle(mapping);
    return view;
}

static MEMORY_BASIC_INFORMATION region_of(const void *address) {
    MEMORY_BASIC_INFORMATION region = {0};
    VirtualQuery(address, &region, sizeof region);
    return region;
}

int munmap(void *pages, size_t bytes) {
    (void)bytes;
    return (region_of(pages).Type == MEM_MAPPED ? UnmapViewOfFile(pages) : VirtualFree(pages, 0, MEM_RELEASE)) ? 0 : -1;
}

int mprotect(void *pages, size_t bytes, int protection) {
    return VirtualProtect(pages, bytes, protection_for(protection), &(DWORD){0}) ? 0 : -1;
}

int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    REQUIRE(alignment <= 64 * KiB, "VirtualAlloc aligns to 64 KiB only");
    *memory = VirtualAlloc(NULL, bytes + !bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    return *memory ? 0 : ENOMEM;
}

/* A block of the heap never starts an allocation of pages, since its header comes first. */
void posix_free(void *memory) {
    if (memory && (uintptr_t)memory % (64 * KiB) == 0 && region_of(memory).AllocationBase == memory)
        VirtualFree(memory, 0, MEM_RELEASE);
    else
        free(memory);
}

int setenv(const char *name, const char *value, int replaces) {
    return !replaces && getenv(name) ? 0 : _putenv_s(name, value);
}

int unsetenv(const char *name) {
    return _putenv_s(name, "") == 0 || !getenv(name) ? 0 : -1;
}

/* The result is absolute. `pattern` is the fixture's `scratch`. */
char *mkdtemp(char *pattern) {
    static unsigned serial;
    char name[64];
    snprintf(name, sizeof name, "scratch-%lu-%llu-%u", GetCurrentProcessId(), GetTickCount64(), serial++);
    return _fullpath(pattern, name, sizeof scratch) && CreateDirectoryA(pattern, NULL) ? pattern : NULL;
}

ssize_t pwrite(int descriptor, const void *data, size_t bytes, off_t offset) {
    return _lseeki64(descriptor, offset, SEEK_SET) < 0 ? -1 : _write(descriptor, data, (unsigned)bytes);
}

int posix_remove(const char *path) {
    return DeleteFileA(path) || RemoveDirectoryA(path) ? 0 : -1;
}

FILE *posix_tmpfile(void) {
    char path[MAX_PATH];
    return GetTempFileNameA(".", "tmp", 0, path) ? fopen(path, "w+bD") : NULL;
}

int only_on_linux(int unused, ...) {
    (void)unused;
    stop_test(__FILE__, __LINE__, "this case needs Linux");
}
