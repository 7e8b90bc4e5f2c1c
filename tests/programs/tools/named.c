/* A tool that prints each step of its life under the name NAME. Its initialize function returns STATUS. */
#include <hsatrace.h>
#include <stdio.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#ifndef STATUS
#define STATUS 0
#endif

static void on_call(hsatrace_callback_tracing_record_t record, hsatrace_user_data_t *slot, void *data) {
    if (record.phase == HSATRACE_CALLBACK_PHASE_ENTER) puts(NAME " call");
}

static int initialize(hsatrace_client_finalize_t finalize_now, void *data) {
    hsatrace_context_id_t context = {0};
    hsatrace_tracing_operation_t only = HSATRACE_HSA_CORE_API_ID_hsa_status_string;
    puts(NAME " initialize");
    return hsatrace_create_context(&context) ||
           hsatrace_configure_callback_tracing_service(context, HSATRACE_CALLBACK_TRACING_HSA_CORE_API, &only, 1,
                                                       on_call, NULL) ||
           hsatrace_start_context(context) || STATUS;
}

static void finalize(void *data) { puts(NAME " finalize"); }

hsatrace_tool_configure_result_t *hsatrace_configure(uint32_t version, const char *version_string, uint32_t priority,
                                                     hsatrace_client_id_t *client) {
    static hsatrace_tool_configure_result_t result = {sizeof result, initialize, finalize, NULL};
    printf(NAME " configure %u\n", priority);
    return &result;
}
