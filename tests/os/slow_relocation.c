/* A library whose constructor the program can hold up, and its relocation after getegid and getuid have been bound. */
#include <unistd.h>

void during_relocation(void);
void in_constructor(void);

static unsigned nothing(void) {
    return 0;
}

__attribute__((used)) static unsigned (*resolve(void))(void) {
    during_relocation();
    return nothing;
}

/* The dynamic linker binds it last. */
static unsigned resolved(void) __attribute__((ifunc("resolve")));

__attribute__((constructor)) static void construct(void) {
    in_constructor();
}

__attribute__((visibility("default"))) unsigned sum_of_ids(void);
unsigned sum_of_ids(void) {
    return getegid() + getuid() + resolved();
}

__attribute__((visibility("default"))) unsigned group_id(void);
unsigned group_id(void) {
    return getgid();
}
