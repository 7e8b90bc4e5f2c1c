/* What the tool tests share: a forced tool whose set-up is one function, and scenarios picked by name. */
#ifndef TESTS_TOOL_H
#define TESTS_TOOL_H

#include <hsatrace.h>
#include <pthread.h>

#include "common.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define FAILS(status, call) REQUIRE((call) == HSATRACE_STATUS_ERROR_##status)
#define OK(call) REQUIRE((call) == HSATRACE_STATUS_SUCCESS)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CORE(function) HSATRACE_HSA_CORE_API_ID_##function
#define ENTER HSATRACE_CALLBACK_PHASE_ENTER
#define EXIT HSATRACE_CALLBACK_PHASE_EXIT
#define LOSSLESS HSATRACE_BUFFER_POLICY_LOSSLESS
#define DISCARD HSATRACE_BUFFER_POLICY_DISCARD

typedef hsatrace_callback_tracing_record_t event_t;
typedef hsatrace_buffer_tracing_hsa_api_record_t call_record_t;

/* The parameters of the two kinds of callback. */
#define CALLBACK(name) static void name(event_t event, hsatrace_user_data_t *slot, void *data)
#define DELIVERY(name)                                                                                      \
    static void name(hsatrace_context_id_t from, hsatrace_buffer_id_t of, hsatrace_record_header_t **headers, \
                     size_t count, void *data, uint64_t drop_count)

static struct {
    void (*set_up)(void);
    void (*at_finalize)(void);
    hsatrace_client_id_t *client;
    hsatrace_client_finalize_t finalize_now;
    hsatrace_context_id_t context;
    hsatrace_buffer_id_t buffer;
    int initialized, finalized;
} tool;

static inline int tool_initialize(hsatrace_client_finalize_t finalize_now, void *data) {
    REQUIRE(data == &tool && tool.client);
    tool.finalize_now = finalize_now;
    tool.initialized++;
    OK(hsatrace_create_context(&tool.context));
    if (tool.set_up) tool.set_up();
    OK(hsatrace_start_context(tool.context));
    return 0;
}

static inline void tool_finalize(void *data) {
    REQUIRE(data == &tool && tool.finalized++ == 0);
    if (tool.at_finalize) tool.at_finalize();
}

static inline hsatrace_tool_configure_result_t *tool_configure(uint32_t version, const char *text, uint32_t priority,
                                                               hsatrace_client_id_t *client) {
    static hsatrace_tool_configure_result_t result = {sizeof result, tool_initialize, tool_finalize, &tool};
    tool.client = client;
    return &result;
}

/* `set_up` gives services to `tool.context`, which is then started. */
static inline void force_tool(void (*set_up)(void)) {
    tool.set_up = set_up;
    OK(hsatrace_force_configure(tool_configure));
}

static inline void start_with_runtime(void (*set_up)(void)) {
    force_tool(set_up);
    CHECK(hsa_init());
}

static inline void finalize_tool(void) { tool.finalize_now(*tool.client); }

static inline void call_back(hsatrace_callback_tracing_kind_t kind, hsatrace_callback_tracing_cb_t callback) {
    OK(hsatrace_configure_callback_tracing_service(tool.context, kind, NULL, 0, callback, NULL));
}

static inline void create_buffer(size_t size, size_t watermark, hsatrace_buffer_policy_t policy,
                                 hsatrace_buffer_tracing_cb_t callback) {
    OK(hsatrace_create_buffer(tool.context, size, watermark, policy, callback, NULL, &tool.buffer));
}

static inline void record_kind(hsatrace_buffer_tracing_kind_t kind) {
    OK(hsatrace_configure_buffer_tracing_service(tool.context, kind, NULL, 0, tool.buffer));
}

static inline void flush(void) { OK(hsatrace_flush_buffer(tool.buffer)); }

static inline uint64_t thread_id(void) {
    hsatrace_thread_id_t id;
    OK(hsatrace_get_thread_id(&id));
    return id;
}

static inline void push(uint64_t thread, uint64_t value) {
    hsatrace_user_data_t id = {value};
    OK(hsatrace_push_external_correlation_id(tool.context, thread, id));
}

static inline uint64_t pop(uint64_t thread) {
    hsatrace_user_data_t id = {99};
    OK(hsatrace_pop_external_correlation_id(tool.context, thread, &id));
    return id.value;
}

/* Makes that many calls of hsa_system_get_info, and no other. */
static inline void make_calls(size_t count) {
    uint16_t major;
    while (count--) CHECK(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &major));
}

static inline void run_threads(size_t count, void *(*work)(void *)) {
    pthread_t threads[16];
    for (size_t i = 0; i < count; i++) REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (size_t i = 0; i < count; i++) REQUIRE(pthread_join(threads[i], NULL) == 0);
}

typedef struct {
    const hsatrace_agent_t *list[8];
    size_t count;
} agents_t;

static inline hsatrace_status_t keep_agents(hsatrace_agent_version_t version, const void **list, size_t count,
                                            void *data) {
    agents_t *agents = (agents_t *)data;
    REQUIRE(count <= COUNT(agents->list));
    memcpy(agents->list, list, count * sizeof *list);
    agents->count = count;
    return HSATRACE_STATUS_SUCCESS;
}

/* The simulated driver lists one CPU, then its GPUs. */
static inline agents_t query_agents(void) {
    agents_t agents;
    OK(hsatrace_query_available_agents(HSATRACE_AGENT_INFO_VERSION_0, keep_agents, sizeof(hsatrace_agent_t), &agents));
    return agents;
}

static inline int is_agent(hsatrace_agent_id_t id, size_t index) {
    return id.handle == query_agents().list[index]->id.handle;
}

/* Defines a function that runs, as the program, when its name is the first argument. */
#define SCENARIO(name)                                                                 \
    static void name(void);                                                            \
    __attribute__((constructor)) static void choose_##name(int count, char **words) { \
        if (count > 1 && strcmp(words[1], #name) == 0) scenario = name;                \
    }                                                                                  \
    static void name(void)

static void (*scenario)(void);

int main(void) {
    REQUIRE(scenario);
    scenario();
    print_value("passed", 1);
}

#endif
