/* For constructors.c. */
void in_constructor(void);

__attribute__((constructor)) static void construct(void) {
    in_constructor();
}
