/* A library whose relocation the program can hold up, after getegid and getuid have been bound. */
#include <unistd.h>

void during_relocation(void);

static unsigned nothing(void) {
    return 0;
}

__attribute__((used)) static unsigned (*resolve(void))(void) {
    during_relocation();
    return nothing;
}

/* The dynamic linker binds it last. */
static unsigned resolved(void) __attribute__((ifunc("resolve")));

__attribute__((visibility("default"))) unsigned sum_of_ids(void);
unsigned sum_of_ids(void) {
    return getegid() + getuid() + resolved();
}
