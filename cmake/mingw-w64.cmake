# A toolchain file for 64-bit Windows. CMAKE_FIND_ROOT_PATH names the folder that scripts/windows-dependencies fills.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)

# Debian has a compiler for each model of threads. What the win32 one builds needs no winpthreads, but only the
# posix one has std::mutex.
find_program(CMAKE_C_COMPILER NAMES x86_64-w64-mingw32-gcc-win32 x86_64-w64-mingw32-gcc REQUIRED)
find_program(CMAKE_CXX_COMPILER NAMES x86_64-w64-mingw32-g++-posix x86_64-w64-mingw32-g++)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
# Or pkg-config would offer the libraries of the machine that builds.
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
