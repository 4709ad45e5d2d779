#!/bin/sh
# Usage: test_unwind_alone.sh TRIPLET QEMU
set -eu
here=$(dirname "$0")
src=$here/../../src
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$1-gcc" -O2 -funwind-tables -fvisibility=hidden -pthread -D_GNU_SOURCE -I"$src" "$here/unwind_alone.c" \
    "$src/os/linux/unwind.c" -o "$work/program"
"$2" -L "/usr/$1" "$work/program" >"$work/said"
diff - "$work/said" <<END
exception: caught, 2 cleanups, 1 deleted
longjmp: 2 cleanups
pthread_exit: ended, 2 cleanups
END
