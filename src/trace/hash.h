/* xxHash, compiled in: the recorder may need no library but libc. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>
