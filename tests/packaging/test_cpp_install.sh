#!/bin/sh
# Installs, moves the tree, and builds C++ against it: the README's example through CMake, and another through
# pkg-config. Usage: test_cpp_install.sh BUILD-DIR LIBDIR
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# By component, which leaves alone the list of installed files that the other test of installing writes.
for component in common library; do
    cmake --install "$1" --prefix "$work/first" --component "$component"
done
mv "$work/first" "$work/moved"
lib=$work/moved/$2
docs=$work/moved/share/doc/clferry
warnings="-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror"
cd "$work"

cp -r "$docs/examples/cpp" project
# shellcheck disable=SC2016 # the backquotes are Markdown's
sed -n '/^```cpp$/,/^```$/{/^```/!p}' "$docs/README.md" >project/twice.cpp
grep -q 'ferry::' project/twice.cpp
# The package has to raise the standard by itself.
cmake -S project -B built -DCMAKE_PREFIX_PATH="$work/moved" -DCMAKE_CXX_STANDARD=11 -DCMAKE_CXX_FLAGS="$warnings"
cmake --build built --target twice
built/twice

# Optimised, since some warnings appear only then. The headers are no system headers here.
# shellcheck disable=SC2046,SC2086 # several words
c++ -std=c++20 -O2 $warnings project/tour.cpp -o tour \
    $(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs clferry)
LD_LIBRARY_PATH=$lib ./tour
