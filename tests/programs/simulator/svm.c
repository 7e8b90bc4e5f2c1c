/* Prefetches a range to one GPU, on to another and back, printing the driver's page counters. */
#include <sys/mman.h>

#include "common.h"

enum { BYTES = 1 << 20 };

static void prefetch(void *range, hsa_agent_t to) {
    hsa_signal_t done = create_signal(1);
    CHECK(hsa_amd_svm_prefetch_async(range, BYTES, to, 0, NULL, done));
    wait_for_zero(done);
}

int main(void) {
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0);
    void *range = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    hsa_amd_svm_attribute_pair_t set[] = {{HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle},
                                          {HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, gpu.handle}};
    CHECK(hsa_amd_svm_attributes_set(range, BYTES, set, 2));
    hsa_amd_svm_attribute_pair_t preferred = {HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, 0};
    CHECK(hsa_amd_svm_attributes_get(range, BYTES, &preferred, 1));
    REQUIRE(preferred.value == gpu.handle);

    prefetch(range, gpu);
    prefetch(range, gpu);
    prefetch(range, find_gpu(1));
    prefetch(range, find_cpu());
    return system("cat /sys/class/kfd/kfd/proc/$PPID/counters_1000/page_in "
                  "/sys/class/kfd/kfd/proc/$PPID/counters_1001/page_out");
}
