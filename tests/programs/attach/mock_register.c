/* Stands in for rocprofiler-register. It succeeds only if a tool is active, and the runtime then loads no others.
 * An SDK that is loaded is such a tool, and is given the tables. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables, uint64_t count, void *id) {
    printf("registered %s %d\n", name, import && version && tables && count && id);
    int (*set_api_table)(const char *, uint64_t, uint64_t, void **, uint64_t) = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    if (set_api_table) {
        printf("refused %d\n", set_api_table(name, version, 0, NULL, count) != 0);
        printf("ignored %d\n", set_api_table("hip", version, 0, (void *[]){NULL}, 1) == 0);
        return set_api_table(name, version, 0, tables, count);
    }
    return getenv("MOCK_TOOL_IS_ACTIVE") ? 0 : 1;
}
