#!/bin/sh
# Meeting exceptions must not make the library load an unwinder. Usage: test_needs.sh READELF LIBRARY
set -eu
needs=$("$1" --dynamic "$2" | sed -n 's/.*(NEEDED).*\[\(.*\)\.so.*/\1/p')
echo "$needs"
echo "$needs" | grep -qx libOpenCL
# Before glibc 2.34, threads and dlopen had libraries of their own. The dynamic linker serves thread-local storage.
test -z "$(echo "$needs" | grep -Evx 'libOpenCL|libc|libpthread|libdl|ld-linux.*')"
