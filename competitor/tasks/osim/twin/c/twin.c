/* The library: all its parts in one unit, so that the compiler can inline them into each other. */

#include "contact.c"
#include "integrate.c"
#include "joints.c"
#include "measure.c"
#include "muscle.c"
#include "path.c"
#include "skeleton.c"
