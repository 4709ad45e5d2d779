/* Runs a command as Linux 3.10 would: newer system calls, advice and flags fail as they do there. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The last of each that Linux 3.10 has, and the flag that O_TMPFILE adds. */
enum { LAST_CALL = __NR_finit_module, LAST_ADVICE = 17, LAST_FCNTL = 1032, UNNAMED_FILE = 020000000 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(code) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (code))
#define FAIL_IF(call, argument, test, value, code)                                     \
    LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3), LOAD(args[(argument)]), \
        BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1), FAIL(code)

int main(int count, char **words) {
    if (count < 2) {
        fprintf(stderr, "usage: %s COMMAND...\n", *words);
        return 2;
    }
    struct sock_filter rules[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_CALL, 0, 1),
        FAIL(ENOSYS),
        FAIL_IF(__NR_madvise, 2, BPF_JGT, LAST_ADVICE, EINVAL),
        FAIL_IF(__NR_fcntl, 1, BPF_JGT, LAST_FCNTL, EINVAL),
        FAIL_IF(__NR_openat, 2, BPF_JSET, UNNAMED_FILE, EISDIR),
#ifdef __NR_open
        FAIL_IF(__NR_open, 1, BPF_JSET, UNNAMED_FILE, EISDIR),
#endif
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
        perror("seccomp");
        return 1;
    }
    if (syscall(__NR_memfd_create, "trial", 0) >= 0 || errno != ENOSYS) {
        fputs("the filter has no effect\n", stderr);
        return 1;
    }
    execvp(words[1], words + 1);
    perror(words[1]);
    return 127;
}
