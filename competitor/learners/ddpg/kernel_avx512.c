/* kernel.c once more, with vectors of sixteen floats. `is_wide` says whether it may be called. */

#ifdef __x86_64__
#define WIDE
#define learn learn_wide
#include "kernel.c"
#endif
