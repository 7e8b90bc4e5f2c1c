#include "gpu.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { WORKGROUP = 256, QUEUE_PACKETS = 64, ARGUMENT_BYTES = 4096 };

static hsa_status_t match_gpu(hsa_agent_t agent, void *found) {
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type != HSA_DEVICE_TYPE_GPU) return HSA_STATUS_SUCCESS;
    *(hsa_agent_t *)found = agent;
    return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t match_argument_region(hsa_region_t region, void *found) {
    hsa_region_segment_t segment;
    uint32_t flags = 0;
    CHECK(hsa_region_get_info(region, HSA_REGION_INFO_SEGMENT, &segment));
    if (segment != HSA_REGION_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
    CHECK(hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags));
    if (!(flags & HSA_REGION_GLOBAL_FLAG_KERNARG)) return HSA_STATUS_SUCCESS;
    *(hsa_region_t *)found = region;
    return HSA_STATUS_INFO_BREAK;
}

static void load_kernel(gpu_t *gpu, const char *code_object, const char *kernel) {
    int file = open(code_object, O_RDONLY);
    REQUIRE(file >= 0, "cannot open the code object");
    CHECK(hsa_code_object_reader_create_from_file(file, &gpu->reader));
    CHECK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                    &gpu->executable));
    CHECK(hsa_executable_load_agent_code_object(gpu->executable, gpu->agent, gpu->reader, NULL, NULL));
    CHECK(hsa_executable_freeze(gpu->executable, NULL));
    close(file);

    hsa_executable_symbol_t symbol;
    hsa_kernel_dispatch_packet_t *packet = &gpu->packet;
    CHECK(hsa_executable_get_symbol_by_name(gpu->executable, kernel, &gpu->agent, &symbol));
    CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                         &packet->kernel_object));
    CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE,
                                         &packet->group_segment_size));
    CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
                                         &packet->private_segment_size));
}

gpu_t gpu_open(const char *code_object, const char *kernel) {
    gpu_t gpu = {0};
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(match_gpu, &gpu.agent));
    REQUIRE(gpu.agent.handle, "the runtime found no GPU");
    CHECK(hsa_queue_create(gpu.agent, QUEUE_PACKETS, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, UINT32_MAX,
                           UINT32_MAX, &gpu.queue));
    CHECK(hsa_signal_create(0, 0, NULL, &gpu.done));
    load_kernel(&gpu, code_object, kernel);

    hsa_region_t region = {0};
    CHECK(hsa_agent_iterate_regions(gpu.agent, match_argument_region, &region));
    CHECK(hsa_memory_allocate(region, ARGUMENT_BYTES, &gpu.packet.kernarg_address));
    memset(gpu.packet.kernarg_address, 0, ARGUMENT_BYTES);

    gpu.packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH << HSA_PACKET_HEADER_TYPE |
                        HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                        HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    gpu.packet.setup = 1 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS;
    gpu.packet.workgroup_size_x = WORKGROUP;
    gpu.packet.workgroup_size_y = gpu.packet.workgroup_size_z = 1;
    gpu.packet.grid_size_y = gpu.packet.grid_size_z = 1;
    gpu.packet.completion_signal = gpu.done;
    return gpu;
}

void gpu_launch(gpu_t *gpu, uint32_t items, const void *arguments, size_t bytes) {
    memcpy(gpu->packet.kernarg_address, arguments, bytes);
    gpu->packet.grid_size_x = items;
    hsa_signal_store_relaxed(gpu->done, 1);

    /* The GPU may take the packet as soon as it has a header, so the first word goes in last. */
    uint64_t index = hsa_queue_add_write_index_relaxed(gpu->queue, 1);
    uint32_t *slot = (uint32_t *)gpu->queue->base_address + index % gpu->queue->size * 16;
    memcpy(slot + 1, (const char *)&gpu->packet + 4, sizeof gpu->packet - 4);
    __atomic_store_n(slot, gpu->packet.header | (uint32_t)gpu->packet.setup << 16, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(gpu->queue->doorbell_signal, (hsa_signal_value_t)index);
}

void gpu_wait(gpu_t *gpu) {
    while (hsa_signal_wait_scacquire(gpu->done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED) != 0) {
    }
}

void gpu_prefetch(gpu_t *gpu, void *memory, size_t bytes) {
    hsa_signal_store_relaxed(gpu->done, 1);
    CHECK(hsa_amd_svm_prefetch_async(memory, bytes, gpu->agent, 0, NULL, gpu->done));
    gpu_wait(gpu);
}

void gpu_close(gpu_t *gpu) {
    CHECK(hsa_memory_free(gpu->packet.kernarg_address));
    CHECK(hsa_executable_destroy(gpu->executable));
    CHECK(hsa_code_object_reader_destroy(gpu->reader));
    CHECK(hsa_signal_destroy(gpu->done));
    CHECK(hsa_queue_destroy(gpu->queue));
    CHECK(hsa_shut_down());
}

void range_push(const char *name) {
    int (*push)(const char *) = (int (*)(const char *))dlsym(RTLD_DEFAULT, "roctxRangePushA");
    if (push) push(name);
}

void range_pop(void) {
    int (*pop)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "roctxRangePop");
    if (pop) pop();
}
