/* Maps one handle of the virtual memory API at two addresses, which then share their contents. */
#include "common.h"

enum { BYTES = 2 << 20 };

int main(void) {
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0);
    hsa_amd_vmem_alloc_handle_t handle;
    CHECK(hsa_amd_vmem_handle_create(find_pool(gpu), BYTES, MEMORY_TYPE_NONE, 0, &handle));
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, gpu};
    void *views[2];
    for (int i = 0; i < 2; i++) {
        CHECK(hsa_amd_vmem_address_reserve(&views[i], BYTES, 0, 0));
        CHECK(hsa_amd_vmem_map(views[i], BYTES, 0, handle, 0));
        CHECK(hsa_amd_vmem_set_access(views[i], BYTES, &access, 1));
    }
    *(volatile int *)views[0] = 42;
    print_value("shared", *(volatile int *)views[1]);
    for (int i = 0; i < 2; i++) {
        CHECK(hsa_amd_vmem_unmap(views[i], BYTES));
        CHECK(hsa_amd_vmem_address_free(views[i], BYTES));
    }
    CHECK(hsa_amd_vmem_handle_release(handle));
}
