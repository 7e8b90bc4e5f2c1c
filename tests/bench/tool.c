/* A tool that does nothing with every HSA call, to measure what the tool interface costs.
 *
 * Usage: build with -shared -fPIC, then
 *     BENCH_TOOL=callback|buffered HSATRACE_TRACE=none HSATRACE_TOOLS=libtool.so LD_PRELOAD=libtrace.so PROGRAM
 * At exit the buffered mode prints `tool_records` and `tool_dropped`. */
#include <hsatrace.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 20 };

static int is_buffered;
static uint64_t records, dropped;

static void on_call(hsatrace_callback_tracing_record_t record, hsatrace_user_data_t *slot, void *data) {
    (void)record, (void)slot, (void)data;
}

static void on_records(hsatrace_context_id_t context, hsatrace_buffer_id_t buffer, hsatrace_record_header_t **headers,
                       size_t count, void *data, uint64_t drop_count) {
    (void)context, (void)buffer, (void)headers, (void)data;
    records += count;
    dropped = drop_count;
}

static int initialize(hsatrace_client_finalize_t finalize_now, void *data) {
    (void)finalize_now, (void)data;
    hsatrace_context_id_t context = {0};
    hsatrace_buffer_id_t buffer;
    if (hsatrace_create_context(&context)) return 1;
    if (!is_buffered)
        return hsatrace_configure_callback_tracing_service(context, HSATRACE_CALLBACK_TRACING_HSA_CORE_API, NULL, 0,
                                                           on_call, NULL) ||
               hsatrace_start_context(context);
    return hsatrace_create_buffer(context, BUFFER_BYTES, BUFFER_BYTES / 2, HSATRACE_BUFFER_POLICY_LOSSLESS, on_records,
                                  NULL, &buffer) ||
           hsatrace_configure_buffer_tracing_service(context, HSATRACE_BUFFER_TRACING_HSA_CORE_API, NULL, 0, buffer) ||
           hsatrace_start_context(context);
}

static void finalize(void *data) {
    (void)data;
    if (is_buffered) printf("tool_records %" PRIu64 "\ntool_dropped %" PRIu64 "\n", records, dropped);
}

hsatrace_tool_configure_result_t *hsatrace_configure(uint32_t version, const char *version_string, uint32_t priority,
                                                     hsatrace_client_id_t *client) {
    (void)version, (void)version_string, (void)priority;
    static hsatrace_tool_configure_result_t result = {sizeof result, initialize, finalize, NULL};
    const char *mode = getenv("BENCH_TOOL");
    is_buffered = mode && strcmp(mode, "buffered") == 0;
    client->name = "bench";
    return &result;
}
