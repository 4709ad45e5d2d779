#include "cli/report/output.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_COLUMNS = 100, PROGRESS_COLUMNS = 24 };

static bool is_terminal(FILE *stream) {
    const char *kind = getenv("TERM");
    return fy_is_terminal(stream) && !(kind && !strcmp(kind, "dumb"));
}

const char *style_on(FILE *stream, enum style which) {
    static const char *const sequences[] = {"\033[0m", "\033[1m", "\033[2m", "\033[32m", "\033[33m", "\033[31m"};
    const char *no_color = getenv("NO_COLOR");
    return is_terminal(stream) && !(no_color && *no_color) ? sequences[which] : "";
}

const char *style(enum style which) {
    return style_on(stdout, which);
}

void draw_bar(FILE *stream, double fraction, int width, char rest) {
    int filled = (int)fmin(ceil(fraction * width), width);
    for (int column = 0; column < (rest ? width : filled); column++)
        fputc(column < filled ? '#' : rest, stream);
}

void show_progress(double fraction, const char *label) {
    if (!is_terminal(stderr))
        return;
    /* A line that wraps could not be overwritten. */
    int columns = fy_terminal_columns(stderr);
    int room = (columns ? columns : 80) - PROGRESS_COLUMNS - (int)sizeof "[] 100% ";
    fputs("\r[", stderr);
    draw_bar(stderr, fraction, PROGRESS_COLUMNS, '.');
    fprintf(stderr, "] %3.0f%% %.*s\033[K", fraction * 100, room > 0 ? room : 0, label);
}

void clear_progress(void) {
    if (is_terminal(stderr))
        fputs("\r\033[K", stderr);
}

void write_wrapped(FILE *stream, int column, const char *text) {
    int columns = fy_terminal_columns(stream);
    int width = columns && columns < TEXT_COLUMNS ? columns : TEXT_COLUMNS;
    for (int at = column; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (at > column && at + 1 + length > width)
            at = fprintf(stream, "\n%*s", column, "") - 1;
        at += fprintf(stream, "%s%.*s", at > column ? " " : "", length, text);
        text += length;
    }
    fputc('\n', stream);
}

void make_printable(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        /* C1 controls, in UTF-8 or as a byte that continues no character. */
        if (at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0)
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7F || (*at >= 0x80 && *at < 0xA0 && ((char *)at == text || at[-1] < 0x80)))
            *at = '?';
    }
}

struct figure figure(double value) {
    struct figure result;
    snprintf(result.text, sizeof result.text, "%.*f", (value < 99.95) + (value < 9.995), value);
    return result;
}

struct figure duration(double seconds) {
    struct figure result;
    int unit = (seconds >= 1e-3) + (seconds >= 10);
    static const char *const units[] = {"us", "ms", "s"};
    snprintf(result.text, sizeof result.text, "%.16s %s", figure(seconds * pow(1e3, 2 - unit)).text, units[unit]);
    return result;
}

void complain(const char *format, ...) {
    char text[FY_PATH_BYTES + sizeof(ferry_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    make_printable(text);
    fflush(stdout);
    clear_progress();
    fprintf(stderr, "clferry: %s\n", text);
}

int fail_with(const ferry_error *err) {
    complain("%s", err->text);
    return EXIT_FAILURE;
}

void show_warning(void *user, ferry_log_level level, const char *text) {
    (void)user;
    if (level == FERRY_LOG_WARNING)
        complain("warning: %s", text);
}
