#!/bin/sh
# Installs, moves the tree, and uses it through pkg-config and CMake.
# Usage: test_install.sh SOURCE-DIR BUILD-DIR LIBDIR
set -eu
source=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$2" --prefix "$work/first"
mv "$work/first" "$work/moved"
lib=$work/moved/$3
"$work/moved/bin/clferry" --version

# The library exports what the header declares, and nothing else.
sed -n 's/^FERRY_API[^(]*[ *]\(ferry_[a-z_]*\)(.*/\1/p' "$work/moved/include/clferry.h" | sort >"$work/declared"
nm -D --defined-only "$lib/libclferry.so" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort >"$work/exported"
test -s "$work/declared"
diff "$work/declared" "$work/exported"

# shellcheck disable=SC2046 # pkg-config prints several words
cc -std=c11 -Wall -Wextra -Wpedantic -Werror "$source/examples/round_trip.c" -o "$work/round_trip" \
    $(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs clferry)
LD_LIBRARY_PATH=$lib "$work/round_trip"

cmake -S "$source/tests/packaging/consumer" -B "$work/consumer" -DCMAKE_PREFIX_PATH="$work/moved"
cmake --build "$work/consumer"
"$work/consumer/with_clferry"
"$work/consumer/with_clferry_static"
