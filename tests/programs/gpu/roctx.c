/* Stands in for roctracer's ROCTx library, which has no pause or resume. It prints what it is given. */
#include <stdio.h>

#include "hsatrace_roctx.h"

void roctxMarkA(const char *message) { printf("real %s\n", message); }
int roctxRangePushA(const char *message) { return printf("real %s\n", message), 41; }
int roctxRangePop(void) { return 42; }
roctx_range_id_t roctxRangeStartA(const char *message) { return printf("real %s\n", message), 43; }
void roctxRangeStop(roctx_range_id_t id) { printf("real stop %d\n", (int)id); }
