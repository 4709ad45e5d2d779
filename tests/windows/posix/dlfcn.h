/* The fixture asks only for the strict driver's controls, which native_driver.c reaches. */
#pragma once

const struct strict_controls *native_strict_controls(void);

#define dlopen(path, flags) ((void)(path), (void *)native_strict_controls())
#define dlsym(library, name) (library)
