/* Stands in for the program's own ROCTx library, and says when a call reaches it. */
#include <stdio.h>

void roctxMarkA(const char *message) { puts(message); }
