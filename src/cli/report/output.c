#include "cli/report/output.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { TEXT_COLUMNS = 100, PROGRESS_COLUMNS = 24 };

static bool is_terminal(int descriptor) {
    const char *kind = getenv("TERM");
    return isatty(descriptor) && !(kind && !strcmp(kind, "dumb"));
}

const char *style_on(FILE *stream, enum style which) {
    static const char *const sequences[] = {"\033[0m", "\033[1m", "\033[2m", "\033[32m", "\033[33m", "\033[31m"};
    const char *no_color = getenv("NO_COLOR");
    return is_terminal(fileno(stream)) && !(no_color && *no_color) ? sequences[which] : "";
}

const char *style(enum style which) {
    return style_on(stdout, which);
}

void draw_bar(FILE *stream, double fraction, int width, char rest) {
    int filled = (int)fmin(ceil(fraction * width), width);
    for (int column = 0; column < (rest ? width : filled); column++)
        fputc(column < filled ? '#' : rest, stream);
}

void print_bar(double fraction, int width) {
    draw_bar(stdout, fraction, width, ' ');
}

static void show_progress(void *user, double fraction, const char *label) {
    (void)user;
    fputs("\r[", stderr);
    draw_bar(stderr, fraction, PROGRESS_COLUMNS, '.');
    fprintf(stderr, "] %3.0f%% %s\033[K", fraction * 100, label);
}

struct fy_progress progress_bar(void) {
    return (struct fy_progress){.show = is_terminal(STDERR_FILENO) ? show_progress : NULL};
}

void progress_clear(void) {
    if (is_terminal(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

void write_wrapped(FILE *stream, int column, const char *text) {
    struct winsize window = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &window);
    int width = window.ws_col && window.ws_col < TEXT_COLUMNS ? window.ws_col : TEXT_COLUMNS;
    for (int at = column; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (at > column && at + 1 + length > width)
            at = fprintf(stream, "\n%*s", column, "") - 1;
        at += fprintf(stream, "%s%.*s", at > column ? " " : "", length, text);
        text += length;
    }
    fputc('\n', stream);
}

void print_wrapped(int column, const char *text) {
    write_wrapped(stdout, column, text);
}

void make_printable(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        /* The second set of controls, in UTF-8 or as a byte that continues no character. */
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
    progress_clear();
    fprintf(stderr, "clferry: %s\n", text);
}

void show_warning(void *user, ferry_log_level level, const char *text) {
    (void)user;
    if (level == FERRY_LOG_WARNING)
        complain("warning: %s", text);
}

json_t *json_text(const char *text) {
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    if (!ascii)
        return value;
    for (char *at = ascii; *at; at++)
        if ((unsigned char)*at > '\x7F')
            *at = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

bool write_json(json_t *value, FILE *file) {
    bool is_written =
        value && json_dumpf(value, file, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0 && fputc('\n', file) != EOF;
    json_decref(value);
    return is_written;
}

int print_json(json_t *value) {
    if (!write_json(value, stdout)) {
        complain("cannot write the JSON");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
