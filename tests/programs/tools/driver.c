/* The driver's events in a tool's buffer. */
#include "simkfd.h"
#include "tool.h"

#define KIND(name) HSATRACE_BUFFER_TRACING_KFD_##name
#define NEXT(type, kind, operation) \
    ((hsatrace_buffer_tracing_kfd_##type##_record_t *)next(KIND(kind), HSATRACE_KFD_##kind##_##operation))

enum { CPU_INDEX, GPU_INDEX = 2, GPU = SIMKFD_GPU_ID(1), BYTES = 8192 };

static char *const PAGES = (char *)0x7000000;
static union {
    call_record_t head;
    char bytes[128];
} records[32];
static size_t record_count, taken;

DELIVERY(keep) {
    REQUIRE(drop_count == 0);
    for (size_t i = 0; i < count; i++) {
        call_record_t *record = headers[i]->payload;
        REQUIRE(record->kind == headers[i]->kind);
        memcpy(&records[record_count++], record, record->size);
    }
}

static void *next(hsatrace_buffer_tracing_kind_t kind, int operation) {
    flush();
    REQUIRE(taken < record_count && records[taken].head.kind == kind && records[taken].head.operation == operation);
    return &records[taken++];
}

static void no_more(void) {
    CHECK(hsa_shut_down());
    flush();
    REQUIRE(taken == record_count);
}

static void with_kinds(hsatrace_buffer_tracing_kind_t first, hsatrace_buffer_tracing_kind_t last) {
    create_buffer(4096, 4096, LOSSLESS, keep);
    while (first <= last) record_kind(first++);
}

static void with_raw_kinds(void) { with_kinds(KIND(EVENT_PAGE_MIGRATE), KIND(EVENT_DROPPED_EVENTS)); }
static void with_paired_kinds(void) { with_kinds(KIND(PAGE_MIGRATE), KIND(QUEUE)); }

SCENARIO(raw_events_have_the_sdks_operations_and_agents) {
    start_with_runtime(with_raw_kinds);
    simkfd_migration(100, 200, PAGES, BYTES, SIMKFD_HOST, GPU, SIMKFD_PAGEFAULT_GPU);
    __auto_type start = NEXT(event_page_migrate, EVENT_PAGE_MIGRATE, PAGEFAULT_GPU);
    REQUIRE(start->size == sizeof *start && start->timestamp == 100 && start->pid == (uint32_t)getpid());
    REQUIRE(start->start_address.ptr == PAGES && start->end_address.ptr == PAGES + BYTES);
    REQUIRE(is_agent(start->src_agent, CPU_INDEX) && is_agent(start->dst_agent, GPU_INDEX));
    REQUIRE(NEXT(event_page_migrate, EVENT_PAGE_MIGRATE, END)->timestamp == 200);

    simkfd_page_fault(300, 400, PAGES, GPU, 1, 0);
    __auto_type fault = NEXT(event_page_fault, EVENT_PAGE_FAULT, START_WRITE_FAULT);
    REQUIRE(fault->address.ptr == PAGES && is_agent(fault->agent_id, GPU_INDEX));
    REQUIRE(NEXT(event_page_fault, EVENT_PAGE_FAULT, END_PAGE_UPDATED)->timestamp == 400);

    simkfd_queue_eviction(500, GPU, SIMKFD_EVICT_TTM);
    simkfd_queue_restore(600, GPU, 1);
    simkfd_queue_restore(700, GPU, 0);
    REQUIRE(is_agent(NEXT(event_queue, EVENT_QUEUE, EVICT_TTM)->agent_id, GPU_INDEX));
    REQUIRE(NEXT(event_queue, EVENT_QUEUE, RESTORE_RESCHEDULED)->timestamp == 600);
    REQUIRE(NEXT(event_queue, EVENT_QUEUE, RESTORE)->timestamp == 700);

    simkfd_unmap(800, PAGES, BYTES, GPU, SIMKFD_UNMAP_FROM_CPU);
    REQUIRE(NEXT(event_unmap_from_gpu, EVENT_UNMAP_FROM_GPU, UNMAP_FROM_CPU)->end_address.ptr == PAGES + BYTES);

    char line[64];
    sprintf(line, "e 900 -%d 17\n", getpid());
    simkfd_raw(GPU, line, strlen(line));
    hsatrace_buffer_tracing_kfd_event_dropped_events_record_t *drop = next(KIND(EVENT_DROPPED_EVENTS), 0);
    REQUIRE(drop->timestamp == 900 && drop->count == 17);

    OK(hsatrace_stop_context(tool.context));
    simkfd_unmap(1000, PAGES, BYTES, GPU, SIMKFD_UNMAP_FROM_CPU);
    no_more();
}

static uint64_t last_ns;

DELIVERY(require_order) {
    REQUIRE(drop_count == 0);
    for (size_t i = 0; i < count; i++) {
        hsatrace_buffer_tracing_kfd_event_unmap_from_gpu_record_t *unmap = headers[i]->payload;
        REQUIRE(unmap->timestamp == ++last_ns);
    }
}

static void with_room_for_a_storm(void) {
    create_buffer(1 << 20, 1 << 20, LOSSLESS, require_order);
    record_kind(KIND(EVENT_UNMAP_FROM_GPU));
}

SCENARIO(events_stay_in_order_whichever_thread_reads_them) {
    enum { STORMS = 10, EVENTS_A_STORM = 20, LULL_US = 20000 };
    start_with_runtime(with_room_for_a_storm);
    for (uint64_t ns = 1; ns <= STORMS * EVENTS_A_STORM; ns++) {
        simkfd_unmap(ns, PAGES, BYTES, GPU, SIMKFD_UNMAP_FROM_CPU);
        simkfd_wait_drained();
        if (ns % EVENTS_A_STORM == 0) usleep(LULL_US);
    }
    flush();
    REQUIRE(last_ns == STORMS * EVENTS_A_STORM);
}

SCENARIO(pairs_need_no_raw_kind_and_survive_lost_ends_errors_and_nesting) {
    start_with_runtime(with_paired_kinds);
    simkfd_migrate_start(10, PAGES, BYTES, GPU, SIMKFD_HOST, SIMKFD_PAGEFAULT_CPU);
    simkfd_migrate_start(100, PAGES, BYTES, GPU, SIMKFD_HOST, SIMKFD_PAGEFAULT_CPU);
    simkfd_migrate_end(200, PAGES, BYTES, GPU, SIMKFD_HOST, SIMKFD_PAGEFAULT_CPU, -12);
    __auto_type moved = NEXT(page_migrate, PAGE_MIGRATE, PAGEFAULT_CPU);
    REQUIRE(moved->start_timestamp == 100 && moved->end_timestamp == 200 && moved->error_code == -12);
    REQUIRE(is_agent(moved->src_agent, GPU_INDEX) && is_agent(moved->dst_agent, CPU_INDEX));

    simkfd_page_fault_end(250, PAGES, GPU, 1);
    simkfd_page_fault(300, 400, PAGES, GPU, 1, 1);
    __auto_type fault = NEXT(page_fault, PAGE_FAULT, WRITE_FAULT_MIGRATED);
    REQUIRE(fault->start_timestamp == 300 && fault->end_timestamp == 400 && fault->address.ptr == PAGES);

    simkfd_queue_eviction(500, GPU, SIMKFD_EVICT_USERPTR);
    simkfd_eviction(510, 520, GPU, SIMKFD_EVICT_SVM);
    simkfd_queue_restore(530, GPU, 1);
    simkfd_queue_restore(600, GPU, 0);
    __auto_type stall = NEXT(queue, QUEUE, EVICT_USERPTR);
    REQUIRE(stall->start_timestamp == 500 && stall->end_timestamp == 600 && is_agent(stall->agent_id, GPU_INDEX));
    no_more();
}
