// Another vendor's tool, which wraps one function of the table.
#include <hsa/hsa.h>

#include <cstdio>

namespace {
struct Root {
    uint32_t version[4];
    void **core;
};
// Two words of version, then the slots.
constexpr int SIGNAL_CREATE = 2 + 37;
decltype(&hsa_signal_create) next;

hsa_status_t create(hsa_signal_value_t value, uint32_t count, const hsa_agent_t *consumers, hsa_signal_t *signal) {
    if (value == 42) puts("other tool saw 42");
    return next(value, count, consumers, signal);
}
}  // namespace

extern "C" bool OnLoad(Root *root, uint64_t, uint64_t, const char *const *) {
    next = reinterpret_cast<decltype(next)>(root->core[SIGNAL_CREATE]);
    root->core[SIGNAL_CREATE] = reinterpret_cast<void *>(create);
    return true;
}
