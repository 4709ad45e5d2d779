#!/bin/sh
# The installed tree has what the manual names, and its command runs. Usage: test_install.sh BUILD-DIR
set -eu
prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
cmake --install "$1" --prefix "$prefix" >/dev/null
cd "$prefix"
ls bin/clferry.dll bin/libclferry-run.dll bin/libclferry-record.dll lib/libclferry.a lib/libclferry.dll.a \
    lib/clferry.def include/clferry.h include/clferry.hpp
grep -q Copyright share/doc/clferry/licences/jansson
grep -q Redistribution share/doc/clferry/licences/xxhash
WINEPATH='' wine bin/clferry.exe devices
