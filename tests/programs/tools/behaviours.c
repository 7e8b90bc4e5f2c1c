/* The twenty behaviours that tools written for rocprofiler-sdk rely on. */
#include "tool.h"

static event_t events[4096];
static call_record_t records[4096];
static size_t event_count, record_count, agent_count, depth, max_depth;

CALLBACK(keep_event) { events[__atomic_fetch_add(&event_count, 1, __ATOMIC_RELAXED)] = event; }

DELIVERY(keep_records) {
    REQUIRE(from.handle == tool.context.handle && of.handle == tool.buffer.handle && count > 0 && drop_count == 0);
    for (size_t i = 0; i < count; i++) records[record_count++] = *(call_record_t *)headers[i]->payload;
}

static hsatrace_callback_tracing_cb_t callback = keep_event;
static hsatrace_buffer_tracing_cb_t delivery = keep_records;

static void with_callbacks(void) {
    for (int kind = HSATRACE_CALLBACK_TRACING_HSA_CORE_API; kind <= HSATRACE_CALLBACK_TRACING_HSA_FINALIZE_EXT_API;
        kind++)
        call_back(kind, callback);
}

static void with_buffer(void) {
    create_buffer(4096, 2048, LOSSLESS, delivery);
    record_kind(HSATRACE_BUFFER_TRACING_HSA_CORE_API);
}

static hsa_status_t visit_agent(hsa_agent_t agent, void *data) {
    hsa_device_type_t type;
    agent_count++;
    return hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
}

static void visit_agents(void) { CHECK(hsa_iterate_agents(visit_agent, NULL)); }

SCENARIO(b01_contexts_are_created_only_in_initialize) {
    hsatrace_context_id_t context = {0};
    FAILS(CONFIGURATION_LOCKED, hsatrace_create_context(&context));
    force_tool(NULL);
    FAILS(CONFIGURATION_LOCKED, hsatrace_create_context(&context));
    REQUIRE(tool.context.handle != 0 && context.handle == 0);
}

static void is_initializing(void) {
    int stage;
    OK(hsatrace_is_initialized(&stage));
    REQUIRE(stage == -1);
}

SCENARIO(b02_forcing_configures_and_initializes_at_once) {
    int before, after;
    OK(hsatrace_is_initialized(&before));
    force_tool(is_initializing);
    OK(hsatrace_is_initialized(&after));
    REQUIRE(before == 0 && after == 1 && tool.initialized == 1);
    CHECK(hsa_init());
    REQUIRE(tool.initialized == 1);
}

static hsatrace_tool_configure_result_t *decline(uint32_t version, const char *text, uint32_t priority,
                                                 hsatrace_client_id_t *client) {
    REQUIRE(version == 10000 && version == HSATRACE_VERSION && strcmp(text, HSATRACE_VERSION_STRING) == 0);
    REQUIRE(priority == 0 && client->name == NULL && client->size == sizeof *client);
    tool.client = client;
    return NULL;
}

SCENARIO(b03_configure_gets_the_version_the_priority_and_a_nameless_client) {
    OK(hsatrace_force_configure(decline));
    REQUIRE(tool.client);
}

SCENARIO(b04_the_client_id_stays_writable) {
    start_with_runtime(with_callbacks);
    tool.client->name = "renamed";
    visit_agents();
    finalize_tool();
    REQUIRE(tool.finalized == 1 && strcmp(tool.client->name, "renamed") == 0);
}

/* tool_finalize itself checks its data, and that exit does not run it again. */
SCENARIO(b05_finalizing_is_synchronous_and_happens_once) {
    start_with_runtime(with_callbacks);
    finalize_tool();
    REQUIRE(tool.finalized == 1);
    finalize_tool();
    make_calls(1);
    REQUIRE(event_count == 0);
}

static void valid_and_startable(void) {
    int is_valid = 0, is_active = 0;
    with_callbacks();
    OK(hsatrace_context_is_valid(tool.context, &is_valid));
    OK(hsatrace_start_context(tool.context));
    OK(hsatrace_context_is_active(tool.context, &is_active));
    REQUIRE(is_valid == 1 && is_active == 1);
}

SCENARIO(b06_a_null_list_means_all_operations) {
    start_with_runtime(valid_and_startable);
    make_calls(1);
    create_signal(0);
    REQUIRE(event_count == 4 && events[0].operation == CORE(hsa_system_get_info));
    REQUIRE(events[2].operation == CORE(hsa_signal_create));
}

static void stop_again(void) {
    int is_active = 1;
    OK(hsatrace_context_is_active(tool.context, &is_active));
    REQUIRE(is_active == 0);
    OK(hsatrace_stop_context(tool.context));
    OK(hsatrace_stop_context(tool.context));
}

SCENARIO(b07_contexts_are_stopped_before_finalize_and_can_be_stopped_again) {
    tool.at_finalize = stop_again;
    start_with_runtime(with_callbacks);
    finalize_tool();
    REQUIRE(tool.finalized == 1);
}

SCENARIO(b08_init_and_the_tracers_own_calls_yield_nothing) {
    start_with_runtime(with_callbacks);
    CHECK(hsa_init());
    REQUIRE(event_count == 0);
    hsa_agent_t gpu = find_gpu(0);
    event_count = 0;
    create_queue(gpu, 64);
    /* The runtime makes a few calls of its own, but no tracer's query of the agent or change to the queue shows. */
    for (size_t i = 0; i < event_count; i++)
        REQUIRE(events[i].kind != HSATRACE_CALLBACK_TRACING_HSA_AMD_EXT_API &&
                events[i].operation != CORE(hsa_agent_get_info));
    REQUIRE(events[0].operation == CORE(hsa_queue_create));
}

static void *hundred_calls(void *unused) { return make_calls(100), NULL; }

SCENARIO(b09_enter_and_exit_share_an_id_that_no_other_call_has) {
    start_with_runtime(with_callbacks);
    run_threads(4, hundred_calls);
    REQUIRE(event_count == 800);
    for (size_t i = 0; i < event_count; i++) {
        size_t twins = 0;
        for (size_t j = 0; j < event_count; j++)
            if (j != i && events[j].correlation_id.internal == events[i].correlation_id.internal) {
                REQUIRE(events[j].phase == (j > i ? EXIT : ENTER) && events[j].thread_id == events[i].thread_id);
                twins++;
            }
        REQUIRE(twins == 1);
    }
}

CALLBACK(measure_depth) {
    keep_event(event, slot, data);
    depth += event.phase == ENTER ? 1 : -1;
    if (depth > max_depth) max_depth = depth;
}

SCENARIO(b10_calls_from_the_programs_callbacks_nest) {
    callback = measure_depth;
    start_with_runtime(with_callbacks);
    visit_agents();
    REQUIRE(max_depth == 2 && depth == 0 && event_count == 2 + 2 * agent_count);
    REQUIRE(events[0].correlation_id.ancestor == 0);
    REQUIRE(events[1].correlation_id.ancestor == events[0].correlation_id.internal);
}

static void *call_with_own_id(void *unused) {
    push(thread_id(), thread_id());
    make_calls(10);
    REQUIRE(pop(thread_id()) == thread_id());
    return NULL;
}

SCENARIO(b11_each_thread_has_its_own_stack) {
    force_tool(with_callbacks);
    push(thread_id(), thread_id());
    CHECK(hsa_init());
    run_threads(3, call_with_own_id);
    make_calls(1);
    REQUIRE(event_count == 62 && events[61].thread_id == (uint64_t)getpid());
    for (size_t i = 0; i < event_count; i++) REQUIRE(events[i].correlation_id.external.value == events[i].thread_id);
}

CALLBACK(push_and_pop) {
    keep_event(event, slot, data);
    if (event.phase == ENTER)
        push(event.thread_id, 1000 + event.correlation_id.internal);
    else
        REQUIRE(pop(event.thread_id) == 1000 + event.correlation_id.internal);
}

SCENARIO(b12_exit_carries_what_enter_pushed) {
    callback = push_and_pop;
    start_with_runtime(with_callbacks);
    push(thread_id(), 7);
    make_calls(1);
    REQUIRE(events[0].correlation_id.external.value == 7);
    REQUIRE(events[1].correlation_id.external.value == 1000 + events[1].correlation_id.internal);
}

SCENARIO(b13_pop_returns_what_it_removes) {
    callback = push_and_pop;
    start_with_runtime(with_callbacks);
    push(thread_id(), 7);
    push(thread_id(), 8);
    visit_agents();
    REQUIRE(event_count > 2 && pop(thread_id()) == 8 && pop(thread_id()) == 7 && pop(thread_id()) == 0);
}

CALLBACK(use_slot) {
    REQUIRE(slot->value == (event.phase == ENTER ? 0 : event.correlation_id.internal));
    slot->value = event.correlation_id.internal;
    event_count++;
}

SCENARIO(b14_each_call_keeps_its_slot_through_nesting) {
    callback = use_slot;
    start_with_runtime(with_callbacks);
    visit_agents();
    REQUIRE(event_count == 2 + 2 * agent_count);
}

SCENARIO(b15_a_lossless_buffer_delivers_a_record_for_each_call) {
    start_with_runtime(with_buffer);
    for (int i = 0; i < 500; i++) visit_agents();
    flush();
    REQUIRE(record_count == 500 + agent_count);
}

SCENARIO(b16_flush_returns_after_delivery_and_nothing_comes_twice) {
    start_with_runtime(with_buffer);
    for (size_t calls = 1; calls <= 50; calls++) {
        make_calls(1);
        flush();
        REQUIRE(record_count == calls);
    }
    make_calls(3);
    tool.at_finalize = flush;
    finalize_tool();
    REQUIRE(record_count == 53);
}

DELIVERY(check_headers) {
    for (size_t i = 0; i < count; i++, record_count++) {
        REQUIRE(headers[i]->category == HSATRACE_BUFFER_CATEGORY_TRACING);
        REQUIRE(headers[i]->kind == HSATRACE_BUFFER_TRACING_HSA_CORE_API && headers[i]->hash == 0x100000001);
        REQUIRE(headers[i]->hash == hsatrace_record_header_compute_hash(headers[i]->category, headers[i]->kind));
    }
}

SCENARIO(b17_headers_have_the_category_the_kind_and_the_hash) {
    delivery = check_headers;
    start_with_runtime(with_buffer);
    make_calls(100);
    flush();
    REQUIRE(record_count == 100);
}

SCENARIO(b18_records_have_the_thread_the_kind_and_boot_clock_times) {
    enum { CLOCK_ERROR_NS = 100000 };
    start_with_runtime(with_buffer);
    uint64_t before = now_ns() - CLOCK_ERROR_NS;
    make_calls(100);
    uint64_t after = now_ns() + CLOCK_ERROR_NS;
    flush();
    REQUIRE(record_count == 100);
    for (call_record_t *record = records; record < records + record_count; record++) {
        REQUIRE(record->size == sizeof *record && record->thread_id == thread_id());
        REQUIRE(record->kind == HSATRACE_BUFFER_TRACING_HSA_CORE_API && record->operation == CORE(hsa_system_get_info));
        REQUIRE(before <= record->start_timestamp && record->start_timestamp <= record->end_timestamp);
        REQUIRE(record->end_timestamp <= after);
    }
}

SCENARIO(b19_ids_rise_with_the_start) {
    start_with_runtime(with_buffer);
    for (int i = 0; i < 200; i++) visit_agents();
    flush();
    REQUIRE(record_count > 400);
    for (size_t i = 0; i < record_count; i++)
        for (size_t j = 0; j < record_count; j++)
            if (records[i].start_timestamp < records[j].start_timestamp)
                REQUIRE(records[i].correlation_id.internal < records[j].correlation_id.internal);
}

static char notices[16];

static void before_thread(hsatrace_runtime_library_t library, void *data) { strcat(data, "<"); }
static void after_thread(hsatrace_runtime_library_t library, void *data) { strcat(data, ">"); }

static void with_own_thread(void) {
    hsatrace_callback_thread_t thread = {0};
    OK(hsatrace_at_internal_thread_create(before_thread, after_thread, HSATRACE_LIBRARY, notices));
    with_buffer();
    OK(hsatrace_create_callback_thread(&thread));
    OK(hsatrace_assign_callback_thread(tool.buffer, thread));
    REQUIRE(thread.handle > 0);
}

SCENARIO(b20_exactly_the_two_callback_threads_are_announced) {
    start_with_runtime(with_own_thread);
    make_calls(5);
    finalize_tool();
    REQUIRE(record_count == 5 && strcmp(notices, "<><>") == 0);
}
