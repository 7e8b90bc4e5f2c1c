/* Ranges of memory. Each has its own size, which tells it apart in the trace. */
#include <sys/mman.h>

#include "scenario.h"

#define MIB ((size_t)1 << 20)

static hsa_agent_t cpu, gpu;

static void set_up(void) {
    CHECK(hsa_init());
    cpu = find_cpu(), gpu = find_gpu(1);
}

static hsa_status_t match_region(hsa_region_t region, void *found) {
    hsa_region_segment_t segment;
    CHECK(hsa_region_get_info(region, HSA_REGION_INFO_SEGMENT, &segment));
    if (segment != HSA_REGION_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
    *(hsa_region_t *)found = region;
    return HSA_STATUS_INFO_BREAK;
}

static void lifetimes(void) {
    roctxRangePushA("set-up");
    void *freed = allocate(gpu, 4 * MIB);
    roctxRangePop();
    print_value("freed", (uint64_t)freed);
    CHECK(hsa_amd_memory_pool_free(freed));
    print_value("leaked", (uint64_t)allocate(gpu, 6 * MIB));

    hsa_region_t region;
    void *old_style, *refused;
    CHECK(hsa_agent_iterate_regions(cpu, match_region, &region));
    CHECK(hsa_memory_allocate(region, 5000, &old_style));
    CHECK(hsa_memory_free(old_style));
    REQUIRE(hsa_amd_memory_pool_allocate(find_pool(gpu), (size_t)1 << 50, 0, &refused) != HSA_STATUS_SUCCESS);
    raise(SIGKILL);
}

static void locks(void) {
    void *alias, *pages = aligned_alloc(4096, 3 * 4096);
    print_value("pages", (uint64_t)pages);
    CHECK(hsa_amd_memory_lock(pages, 4096, &gpu, 1, &alias));
    CHECK(hsa_amd_memory_unlock(pages));
    CHECK(hsa_amd_memory_lock_to_pool(pages, 8192, &gpu, 1, find_pool(cpu), 0, &alias));
}

__attribute__((noinline)) static void *make_buffer(void) {
    void *buffer;
    CHECK(hsa_amd_memory_pool_allocate(find_pool(gpu), MIB, 0, &buffer));
    print_value("return_address", (uint64_t)__builtin_return_address(0));
    return buffer;
}

static void stacks(void) {
    for (volatile int i = 0; i < 3; i++) make_buffer();
    REQUIRE(make_buffer());
}

static void svm(void) {
    void *pages = mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    print_value("pages", (uint64_t)pages);
    hsa_amd_svm_attribute_pair_t attributes[] = {{HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle},
                                                 {HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, cpu.handle},
                                                 {HSA_AMD_SVM_ATTRIB_READ_MOSTLY, 1}};
    CHECK(hsa_amd_svm_attributes_set(pages, 2 * MIB, attributes, 3));
    hsa_signal_t gate = create_signal(1), done = create_signal(1);
    CHECK(hsa_amd_svm_prefetch_async(pages, MIB, gpu, 1, &gate, done));
    print_value("opened", now_ns());
    hsa_signal_store_screlease(gate, 0);
    wait_for_zero(done);
    /* The runtime runs prefetches in order, so the one with no signal is over when the next is. */
    hsa_signal_store_screlease(done, 1);
    CHECK(hsa_amd_svm_prefetch_async(pages, 4096, cpu, 0, NULL, NO_SIGNAL));
    CHECK(hsa_amd_svm_prefetch_async(pages, 8192, cpu, 0, NULL, done));
    wait_for_zero(done);
}

/* The handle is released while it is mapped, as is usual; its memory lasts until the unmap. */
static void virtual_memory(void) {
#if HSA_AMD_INTERFACE_VERSION_MINOR >= 4
    void *addresses;
    hsa_amd_vmem_alloc_handle_t handle;
    CHECK(hsa_amd_vmem_address_reserve(&addresses, 8 * MIB, 0, 0));
    print_value("addresses", (uint64_t)addresses);
    CHECK(hsa_amd_vmem_handle_create(find_pool(gpu), 2 * MIB, MEMORY_TYPE_NONE, 0, &handle));
    CHECK(hsa_amd_vmem_map(addresses, 2 * MIB, 0, handle, 0));
    CHECK(hsa_amd_vmem_handle_release(handle));
    print_value("released", now_ns());
    CHECK(hsa_amd_vmem_unmap(addresses, 2 * MIB));
    CHECK(hsa_amd_vmem_address_free(addresses, 8 * MIB));
#endif
}

RUN_SCENARIOS(SCENARIO(lifetimes), SCENARIO(locks), SCENARIO(stacks), SCENARIO(svm), SCENARIO(virtual_memory))
