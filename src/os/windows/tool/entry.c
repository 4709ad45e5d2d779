/* The command starts here, so that `main` gets its arguments in UTF-8, and a console that shows UTF-8 and colours. */
#include "os/windows/tool/tool.h"

#include <stdlib.h>

int main(int count, char **words);

int wmain(int count, wchar_t **wide_words) {
    static char **words;
    fy_serve_if_isolated(count, wide_words);
    bool is_converted = (words = calloc((size_t)count + 1, sizeof *words));
    for (int i = 0; is_converted && i < count; i++)
        is_converted = (words[i] = fy_narrow_copy(wide_words[i]));
    if (!is_converted) {
        fputs("clferry: out of memory\n", stderr);
        return EXIT_FAILURE;
    }
    fy_console_prepare();
    int status = main(count, words);
    fy_console_restore();
    return status;
}
