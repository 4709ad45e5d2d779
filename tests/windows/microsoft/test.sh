#!/bin/sh
# Compiles the public headers as clang does in its MSVC mode, and runs a program that is built so.
# Usage: test.sh BUILD-DIR OPENCL-INCLUDE-DIR
set -eu
here=$(dirname "$0")
mkdir -p microsoft
# Without SSE, OpenCL's header leaves out the intrinsics, which need a C library's headers.
compile() {
    clang --driver-mode=cl --target=x86_64-pc-windows-msvc /nologo /W4 /WX /GS- /Zl /clang:-ffreestanding \
        /clang:-pedantic -Wmicrosoft -Wgnu -U__SSE__ -U__SSE2__ -U__MMX__ -U_M_X64 "/I$here/../../../include" /imsvc "$opencl" "$@"
}
opencl=$2
compile /Zs /TC /std:c11 -- "$here/header.c"
compile /c /EHs /std:c++17 /Fomicrosoft/client.obj -- "$here/client.cpp"
lld-link /machine:x64 "/def:$here/ucrtbase.def" /out:microsoft/ucrtbase.lib
lld-link /machine:x64 "/def:$1/clferry.def" /out:microsoft/clferry.lib
lld-link /nodefaultlib /entry:start /subsystem:console /out:microsoft/client.exe microsoft/client.obj \
    microsoft/clferry.lib microsoft/ucrtbase.lib
wine microsoft/client.exe
