/* No library can be preloaded into this one. */
int main(void) {
    return 0;
}
