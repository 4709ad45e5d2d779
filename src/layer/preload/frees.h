/* Shows the recorder which memory the program frees. */
#pragma once

/* Redirects free and munmap. Call once, under the dynamic linker's lock. */
void fy_redirect_frees(void);
