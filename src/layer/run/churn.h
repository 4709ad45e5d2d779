/* Tells which kinds of buffer are worth shelving, from what the program has done with them so far. */
#pragma once

#include "layer/run/shelf.h"

/* Call with the time that the driver took to release a buffer. */
void fy_churn_note_release(struct fy_kind kind, double seconds);

/* Whether a new buffer's kind recurs. One that has never been released displaces as many shelved bytes, so that a
 * program's next phase finds its memory free. */
bool fy_churn_expects(struct fy_kind kind);
