/* Asks for every attribute into a poisoned buffer, and prints the first eight bytes of each answer. */
#include "common.h"

#define ASK(call)                                                      \
    do {                                                               \
        uint64_t value[512];                                           \
        memset(value, 0xa5, sizeof value);                             \
        if ((call) == HSA_STATUS_SUCCESS) print_value("got", value[0]); \
    } while (0)

static void ask_agent(hsa_agent_t agent, hsa_amd_memory_pool_t pool) {
    const int ranges[][2] = {{0, 25}, {0xa000, 0xa017}, {0xa107, 0xa118}};
    for (int range = 0; range < 3; range++)
        for (int attribute = ranges[range][0]; attribute < ranges[range][1]; attribute++)
            ASK(hsa_agent_get_info(agent, attribute, value));
    for (int attribute = 0; attribute < 20; attribute++)
        ASK(hsa_amd_memory_pool_get_info(pool, attribute, value));
}

extern void hsatrace_push_id(uint64_t) __attribute__((weak));

int main(void) {
    CHECK(hsa_init());
    hsa_amd_memory_pool_t pool = find_pool(find_gpu(0));
    hsa_agent_t gpu = find_gpu(0);
    hsatrace_push_id(1);
    ask_agent(gpu, pool);
    for (int attribute = 0; attribute < 0x209; attribute++) ASK(hsa_system_get_info(attribute, value));
}
