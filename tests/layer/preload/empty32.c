/* A 32-bit program that needs the dynamic linker, but no C library to build. */
void begin(void) {
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0)); /* exit(0) */
}
