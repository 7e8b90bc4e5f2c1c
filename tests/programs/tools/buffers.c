/* Watermarks, policies and delivery threads. */
#include <semaphore.h>
#include <sys/wait.h>

#include "alarm.h"
#include "tool.h"

enum { SIZE = 4096, PER_BUFFER = SIZE / sizeof(call_record_t) };

static size_t records, batches, dropped, delivering_thread, watermark = SIZE / 2;
static hsatrace_buffer_policy_t policy = LOSSLESS;
static sem_t delivered, may_return;

DELIVERY(tally) {
    REQUIRE(count > 0 && count <= PER_BUFFER && drop_count >= dropped);
    records += count;
    batches++;
    dropped = drop_count;
    delivering_thread = thread_id();
    sem_post(&delivered);
}

static hsatrace_buffer_tracing_cb_t delivery = tally;

static void with_buffer(void) {
    sem_init(&delivered, 0, 0);
    sem_init(&may_return, 0, 0);
    create_buffer(SIZE, watermark, policy, delivery);
    record_kind(HSATRACE_BUFFER_TRACING_HSA_CORE_API);
}

SCENARIO(the_watermark_starts_a_delivery_on_another_thread) {
    start_with_runtime(with_buffer);
    for (size_t round = 1; round <= 5; round++) {
        make_calls(PER_BUFFER / 2);
        sem_wait(&delivered);
        REQUIRE(batches == round && records == round * PER_BUFFER / 2 && delivering_thread != thread_id());
    }
}

SCENARIO(a_watermark_of_zero_delivers_each_record) {
    watermark = 0;
    start_with_runtime(with_buffer);
    for (size_t round = 1; round <= 100; round++) {
        make_calls(1);
        sem_wait(&delivered);
        REQUIRE(records == round);
    }
}

DELIVERY(stall_once) {
    tally(from, of, headers, count, data, drop_count);
    if (batches == 1) sem_wait(&may_return);
}

SCENARIO(a_discarding_buffer_holds_its_size_and_counts_the_rest) {
    policy = DISCARD;
    delivery = stall_once;
    start_with_runtime(with_buffer);
    make_calls(PER_BUFFER / 2);
    sem_wait(&delivered);
    make_calls(1000);
    sem_post(&may_return);
    flush();
    REQUIRE(records == PER_BUFFER / 2 + PER_BUFFER && dropped == 1000 - PER_BUFFER);
    make_calls(1);
    flush();
    REQUIRE(records + dropped == PER_BUFFER / 2 + 1001 && dropped == 1000 - PER_BUFFER);
}

static void *many_calls(void *unused) { return make_calls(20000), NULL; }

SCENARIO(drops_from_many_threads_add_up) {
    policy = DISCARD;
    start_with_runtime(with_buffer);
    run_threads(4, many_calls);
    flush();
    REQUIRE(records + dropped == 80000);
}

DELIVERY(check_order) {
    static uint64_t threads[4], latest[4];
    for (size_t i = 0; i < count; i++) {
        call_record_t *record = headers[i]->payload;
        size_t index = 0;
        while (threads[index] && threads[index] != record->thread_id) index++;
        REQUIRE(record->start_timestamp >= latest[index]);
        threads[index] = record->thread_id;
        latest[index] = record->end_timestamp;
    }
    tally(from, of, headers, count, data, drop_count);
}

SCENARIO(a_lossless_buffer_keeps_all_of_each_thread_in_order) {
    delivery = check_order;
    start_with_runtime(with_buffer);
    run_threads(4, many_calls);
    flush();
    REQUIRE(records == 80000 && dropped == 0);
}

static void *call_and_stay(void *unused) {
    make_calls(3);
    sem_post(&may_return);
    return pause(), NULL;
}

SCENARIO(a_flush_takes_the_records_of_an_idle_thread) {
    pthread_t thread;
    start_with_runtime(with_buffer);
    pthread_create(&thread, NULL, call_and_stay, NULL);
    sem_wait(&may_return);
    flush();
    REQUIRE(records == 3);
}

static hsatrace_buffer_id_t first_buffer;

static void with_two_threads(void) {
    hsatrace_callback_thread_t thread;
    with_buffer();
    first_buffer = tool.buffer;
    create_buffer(SIZE, SIZE, LOSSLESS, tally);
    record_kind(HSATRACE_BUFFER_TRACING_HSA_AMD_EXT_API);
    OK(hsatrace_create_callback_thread(&thread));
    OK(hsatrace_assign_callback_thread(tool.buffer, thread));
}

SCENARIO(an_assigned_thread_delivers_while_the_default_one_is_stuck) {
    delivery = stall_once;
    start_with_runtime(with_two_threads);
    make_calls(PER_BUFFER / 2);
    sem_wait(&delivered);
    size_t default_thread = delivering_thread;
    hsa_amd_profiling_async_copy_enable(false);
    flush();
    REQUIRE(batches == 2 && delivering_thread != default_thread && delivering_thread != thread_id());
    sem_post(&may_return);
    OK(hsatrace_flush_buffer(first_buffer));
}

DELIVERY(misbehave) {
    make_calls(200);
    FAILS(BUFFER_BUSY, hsatrace_flush_buffer(of));
    FAILS(BUFFER_BUSY, hsatrace_destroy_buffer(of));
    tally(from, of, headers, count, data, drop_count);
}

SCENARIO(a_buffer_callback_may_call_the_runtime_but_not_wait_for_itself) {
    delivery = misbehave;
    start_with_runtime(with_buffer);
    make_calls(5);
    flush();
    flush();
    REQUIRE(records == 5);
}

SCENARIO(a_destroyed_buffer_is_delivered_and_then_stale) {
    start_with_runtime(with_buffer);
    make_calls(5);
    OK(hsatrace_destroy_buffer(tool.buffer));
    make_calls(1000);
    FAILS(BUFFER_NOT_FOUND, hsatrace_flush_buffer(tool.buffer));
    FAILS(BUFFER_NOT_FOUND, hsatrace_destroy_buffer(tool.buffer));
    finalize_tool();
    REQUIRE(records == 5);
}

static volatile size_t handled;

static void call_in_handler(int number) {
    REQUIRE(gettid() == getpid());
    make_calls(1);
    handled++;
}

SCENARIO(calls_from_a_signal_handler_are_kept) {
    struct itimerspec often = {.it_interval.tv_nsec = 200000, .it_value.tv_nsec = 200000};
    size_t calls = 1;
    start_with_runtime(with_buffer);
    make_calls(1);
    signal(SIGALRM, call_in_handler);
    timer_t timer = create_thread_alarm();
    REQUIRE(timer_settime(timer, 0, &often, NULL) == 0);
    for (; handled < 500; calls++) make_calls(1);
    timer_delete(timer);
    signal(SIGALRM, SIG_IGN);
    flush();
    REQUIRE(records == calls + handled);
}

SCENARIO(a_forked_child_delivers_only_its_own_records) {
    int status;
    start_with_runtime(with_buffer);
    make_calls(5);
    if (fork() == 0) {
        make_calls(1000);
        flush();
        _exit(records != 1000);
    }
    REQUIRE(wait(&status) > 0 && status == 0);
    flush();
    REQUIRE(records == 5);
}

static void report(void) {
    int stage;
    OK(hsatrace_is_finalized(&stage));
    REQUIRE(stage == -1 && records == 5);
    print_value("passed", 1);
}

SCENARIO(exit_delivers_the_rest_before_finalize) {
    tool.at_finalize = report;
    start_with_runtime(with_buffer);
    make_calls(5);
    exit(0);
}

SCENARIO(the_process_ends_when_the_programs_threads_have) {
    tool.at_finalize = report;
    force_tool(with_buffer);
    records = 5;
    pthread_exit(NULL);
}
