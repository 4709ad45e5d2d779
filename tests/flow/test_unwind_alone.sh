#!/bin/sh
# Usage: test_unwind_alone.sh TRIPLET QEMU OPENCL-INCLUDE-DIR
set -eu
here=$(dirname "$0")
src=$here/../../src
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

ln -s "$3/CL" "$work/CL"
"$1-gcc" -O2 -funwind-tables -fvisibility=hidden -pthread -D_GNU_SOURCE -I"$work" -I"$src" -I"$src/../include" \
    "$here/unwind_alone.c" "$src/flow/unwind.c" "$src/base/fork.c" "$src/base/error.c" "$src/os/linux/thread.c" \
    "$src/os/linux/cpus.c" -o "$work/program"
"$2" -L "/usr/$1" "$work/program" >"$work/said"
diff - "$work/said" <<END
exception: caught, 2 cleanups, 1 deleted
longjmp: 2 cleanups
pthread_exit: ended, 2 cleanups
END
