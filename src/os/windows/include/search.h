/* POSIX's search tree. mingw-w64's is not balanced, so ascending addresses would make a list of it. */
#pragma once

#define tsearch fy_tsearch
#define tfind fy_tfind
#define tdelete fy_tdelete

void *fy_tsearch(const void *key, void **root, int (*compare)(const void *, const void *));
void *fy_tfind(const void *key, void *const *root, int (*compare)(const void *, const void *));
void *fy_tdelete(const void *key, void **root, int (*compare)(const void *, const void *));
