/* Code objects, dispatches, copies, allocations and markers, as a tool sees them. */
#include "simkfd.h"
#include "tool.h"

#define CALLBACKS(name) HSATRACE_CALLBACK_TRACING_##name
#define RECORDS(name) HSATRACE_BUFFER_TRACING_##name

enum { CPU_INDEX, GPU_INDEX, BYTES = 1 << 20 };

static struct {
    event_t event;
    uint64_t slot;
    union {
        hsatrace_callback_tracing_code_object_load_data_t object;
        hsatrace_callback_tracing_code_object_kernel_symbol_register_data_t symbol;
        hsatrace_callback_tracing_kernel_dispatch_data_t dispatch;
        hsatrace_callback_tracing_memory_copy_data_t copy;
        hsatrace_callback_tracing_memory_allocation_data_t allocation;
        hsatrace_callback_tracing_marker_api_data_t marker;
    };
} shown[64];
static union {
    call_record_t call;
    hsatrace_buffer_tracing_kernel_dispatch_record_t dispatch;
    hsatrace_buffer_tracing_memory_copy_record_t copy;
    hsatrace_buffer_tracing_memory_allocation_record_t allocation;
} records[64];
static size_t shown_count, record_count;

/* The slot is given the callback's own number, from 1. */
CALLBACK(keep_event) {
    size_t index = __atomic_fetch_add(&shown_count, 1, __ATOMIC_RELAXED);
    shown[index].event = event;
    shown[index].slot = slot->value;
    memcpy(&shown[index].object, event.payload, *(uint64_t *)event.payload);
    slot->value = index + 1;
}

DELIVERY(keep_records) {
    for (size_t i = 0; i < count; i++)
        memcpy(&records[record_count++], headers[i]->payload, *(uint64_t *)headers[i]->payload);
}

static hsatrace_callback_tracing_kind_t callback_kind;
static hsatrace_buffer_tracing_kind_t buffer_kind;

static void with_kinds(void) {
    call_back(callback_kind, keep_event);
    create_buffer(4096, 4096, LOSSLESS, keep_records);
    record_kind(buffer_kind);
}

static void follow(hsatrace_callback_tracing_kind_t callbacks, hsatrace_buffer_tracing_kind_t buffered) {
    callback_kind = callbacks;
    buffer_kind = buffered;
    force_tool(with_kinds);
}

static int is(size_t index, int operation, hsatrace_callback_phase_t phase) {
    return index < shown_count && shown[index].event.operation == operation && shown[index].event.phase == phase;
}

SCENARIO(code_objects_name_the_kernels_of_dispatches) {
    enum { SYMBOL = HSATRACE_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER };
    follow(CALLBACKS(CODE_OBJECT), RECORDS(KERNEL_DISPATCH));
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0);
    hsa_executable_t executable = load_executable(gpu, NULL);
    uint64_t kernel = find_kernel(executable, gpu, "scale");
    REQUIRE(shown_count == 4 && is(0, HSATRACE_CODE_OBJECT_LOAD, ENTER) && is(3, SYMBOL, ENTER));
    REQUIRE(shown[0].object.hsa_agent.handle == gpu.handle && is_agent(shown[0].object.agent_id, GPU_INDEX));
    REQUIRE(strstr(shown[0].object.uri, "kernels.hsaco") &&
        kernel - shown[0].object.load_base < shown[0].object.load_size);
    size_t scale = 1;
    while (shown[scale].symbol.kernel_object != kernel) REQUIRE(++scale < 4);
    REQUIRE(shown[scale].symbol.code_object_id == shown[0].object.code_object_id);
    REQUIRE(shown[scale].symbol.kernarg_segment_size >= 8 && shown[scale].symbol.sgpr_count > 0);

    dispatch_and_wait(create_queue(gpu, 64), kernel);
    CHECK(hsa_executable_destroy(executable));
    flush();
    REQUIRE(shown_count == 8 && is(4, SYMBOL, EXIT) && is(7, HSATRACE_CODE_OBJECT_LOAD, EXIT) && shown[7].slot == 1);
    REQUIRE(record_count == 1 && records[0].dispatch.dispatch_info.kernel_id == shown[scale].symbol.kernel_id);
    REQUIRE(strcmp(shown[scale].symbol.kernel_name, "scale.kd") == 0);
}

SCENARIO(a_dispatch_keeps_the_external_id_of_its_submission) {
    follow(CALLBACKS(KERNEL_DISPATCH), RECORDS(KERNEL_DISPATCH));
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0);
    hsa_queue_t *queue = create_queue(gpu, 64);
    uint64_t kernel = load_kernel(gpu, "add_one");
    hsa_signal_t done = create_signal(1);
    simkfd_hold_kernels();
    push(thread_id(), 77);
    dispatch(queue, kernel, done);
    pop(thread_id());
    REQUIRE(shown_count == 2 && is(0, HSATRACE_KERNEL_DISPATCH_ENQUEUE, ENTER));
    simkfd_release_kernels();
    wait_for_zero(done);
    flush();
    REQUIRE(shown_count == 3 && is(2, HSATRACE_KERNEL_DISPATCH_COMPLETE, HSATRACE_CALLBACK_PHASE_NONE));
    REQUIRE(shown[2].slot == 2 && shown[2].event.correlation_id.external.value == 77);

    __auto_type record = &records[0].dispatch;
    REQUIRE(record_count == 1 && record->size == sizeof *record && record->thread_id == thread_id());
    REQUIRE(record->operation == HSATRACE_KERNEL_DISPATCH_COMPLETE && record->correlation_id.external.value == 77);
    REQUIRE(record->correlation_id.internal == shown[0].event.correlation_id.internal);
    REQUIRE(record->start_timestamp > 0 && record->end_timestamp == shown[2].dispatch.end_timestamp);
    REQUIRE(record->dispatch_info.grid_size.x == 256 && record->dispatch_info.workgroup_size.x == 64);
    REQUIRE(is_agent(record->dispatch_info.agent_id, GPU_INDEX) && record->dispatch_info.dispatch_id > 0);
}

SCENARIO(a_copy_has_its_direction_and_both_ends) {
    follow(CALLBACKS(MEMORY_COPY), RECORDS(MEMORY_COPY));
    CHECK(hsa_init());
    hsa_agent_t cpu = find_cpu(), gpu = find_gpu(0);
    void *host = allocate(cpu, BYTES), *device = allocate(gpu, BYTES);
    hsa_signal_t done = create_signal(1);
    CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, host));
    push(thread_id(), 78);
    CHECK(hsa_amd_memory_async_copy(host, cpu, device, gpu, BYTES, 0, NULL, done));
    wait_for_zero(done);
    flush();
    REQUIRE(shown_count == 2 && is(1, HSATRACE_MEMORY_COPY_DEVICE_TO_HOST, EXIT) && shown[1].copy.bytes == BYTES);
    __auto_type record = &records[0].copy;
    REQUIRE(record_count == 1 && record->operation == HSATRACE_MEMORY_COPY_DEVICE_TO_HOST && record->bytes == BYTES);
    REQUIRE(record->src_address.ptr == device && record->dst_address.ptr == host && record->start_timestamp > 0);
    REQUIRE(is_agent(record->src_agent_id, GPU_INDEX) && is_agent(record->dst_agent_id, CPU_INDEX));
    REQUIRE(record->correlation_id.external.value == 78);
}

SCENARIO(an_allocation_and_its_release_have_the_address) {
    follow(CALLBACKS(MEMORY_ALLOCATION), RECORDS(MEMORY_ALLOCATION));
    CHECK(hsa_init());
    void *device = allocate(find_gpu(0), BYTES);
    CHECK(hsa_amd_memory_pool_free(device));
    flush();
    REQUIRE(shown_count == 4 && shown[0].allocation.address.ptr == NULL && shown[1].allocation.address.ptr == device);
    __auto_type made = &records[0].allocation;
    __auto_type freed = &records[1].allocation;
    REQUIRE(record_count == 2 && made->operation == HSATRACE_MEMORY_ALLOCATION_ALLOCATE);
    REQUIRE(made->address.ptr == device && made->allocation_size == BYTES && is_agent(made->agent_id, GPU_INDEX));
    REQUIRE(freed->operation == HSATRACE_MEMORY_ALLOCATION_FREE && freed->address.ptr == device);
}

#define ROCTX(name, result, parameter) ((result(*)(parameter))dlsym(RTLD_DEFAULT, "roctx" #name))

SCENARIO(marker_calls_need_no_runtime) {
    const char *message = "step";
    follow(CALLBACKS(MARKER_CORE_API), RECORDS(MARKER_CORE_API));
    uint64_t id = ROCTX(RangeStartA, uint64_t, const char *)(message);
    ROCTX(RangeStop, void, uint64_t)(id);
    flush();
    REQUIRE(shown_count == 4 && is(1, HSATRACE_MARKER_CORE_API_ID_roctxRangeStartA, EXIT));
    REQUIRE(shown[0].marker.args.roctxRangeStartA.message == message);
    REQUIRE(shown[1].marker.retval.roctx_range_id_t_retval == id && shown[2].marker.args.roctxRangeStop.id == id);
    REQUIRE(record_count == 2 && records[1].call.operation == HSATRACE_MARKER_CORE_API_ID_roctxRangeStop);
}

SCENARIO(a_marker_range_lasts_from_its_push_to_its_pop) {
    enum { THREAD = HSATRACE_MARKER_CORE_RANGE_API_ID_roctxThreadRangeA };
    follow(CALLBACKS(MARKER_CORE_RANGE_API), RECORDS(MARKER_CORE_RANGE_API));
    ROCTX(RangePushA, int, const char *)("outer");
    uint64_t id = ROCTX(RangeStartA, uint64_t, const char *)("anywhere");
    ROCTX(RangePushA, int, const char *)("inner");
    for (int i = 0; i < 3; i++) ROCTX(RangePop, int, void)();
    ROCTX(RangeStop, void, uint64_t)(id);
    flush();
    REQUIRE(shown_count == 6 && is(3, THREAD, EXIT) && shown[3].slot == 3 && shown[4].slot == 1 && shown[5].slot == 2);
    REQUIRE(record_count == 3 && records[2].call.operation == HSATRACE_MARKER_CORE_RANGE_API_ID_roctxProcessRangeA);
    REQUIRE(records[1].call.start_timestamp <= records[0].call.start_timestamp);
    REQUIRE(records[1].call.end_timestamp >= records[0].call.end_timestamp);
}

SCENARIO(one_mark) {
    follow(CALLBACKS(MARKER_CORE_API), RECORDS(MARKER_CORE_API));
    ROCTX(MarkA, void, const char *)("marked 1");
    REQUIRE(shown_count == 2);
}
