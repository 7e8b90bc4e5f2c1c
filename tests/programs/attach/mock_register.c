/* Stands in for rocprofiler-register. It succeeds only if a tool is active, and the runtime then loads no others. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables, uint64_t count, void *id) {
    printf("registered %s %d\n", name, import && version && tables && count && id);
    return getenv("MOCK_TOOL_IS_ACTIVE") ? 0 : 1;
}
