/* Calls whose arguments, results and outputs the test can compare with what is printed. */
#include "common.h"

int main(void) {
    uint64_t before = now_ns();
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0);
    hsa_signal_t signal = create_signal(-5);
    REQUIRE(hsa_signal_exchange_relaxed(signal, 7) == -5);
    void *memory = allocate(gpu, 12288);

    hsa_isa_t isa;
    hsa_status_t refused = hsa_isa_from_name("no \"such\" isa", &isa);
    uint32_t wavefront;
    CHECK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_WAVEFRONT_SIZE, &wavefront));

    print_value("signal", signal.handle);
    print_value("memory", (uintptr_t)memory);
    print_value("refused", refused);
    print_value("wavefront", wavefront);
    CHECK(hsa_shut_down());
    print_value("before", before);
    print_value("after", now_ns());
}
