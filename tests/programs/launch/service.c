/* Obeys commands, first from its arguments and then, after "serve", from its input. Each call stores the next number
 * in a signal, so a trace shows exactly which calls it holds. Each command is answered by "done CALLS_SO_FAR". */
#include <pthread.h>
#include <signal.h>

#include "common.h"

static hsa_signal_t counter;
static uint64_t calls;
static hsa_queue_t *queue;
static uint64_t kernel;
static void *memory;

static void call(void) {
    hsa_signal_store_relaxed(counter, (hsa_signal_value_t)calls);
    __atomic_store_n(&calls, calls + 1, __ATOMIC_RELEASE);
}

static void *call_for_ever(void *unused) {
    for (;;) call();
    return unused;
}

static void obey(const char *command) {
    uint64_t count;
    pthread_t thread;
    if (sscanf(command, "call=%" SCNu64, &count) == 1) {
        while (count--) call();
    } else if (sscanf(command, "reach=%" SCNu64, &count) == 1) {
        while (__atomic_load_n(&calls, __ATOMIC_ACQUIRE) < count) usleep(1000);
    } else if (sscanf(command, "raise=%" SCNu64, &count) == 1) {
        raise((int)count);
    } else if (sscanf(command, "exit=%" SCNu64, &count) == 1) {
        exit((int)count);
    } else if (!strcmp(command, "spin")) {
        REQUIRE(pthread_create(&thread, NULL, call_for_ever, NULL) == 0);
    } else if (!strcmp(command, "load")) {
        queue = create_queue(find_gpu(0), 64);
        kernel = load_kernel(find_gpu(0), "scale");
        memory = allocate(find_gpu(0), 1 << 20);
        print_value("address", (uintptr_t)memory);
    } else if (!strcmp(command, "dispatch")) {
        dispatch_and_wait(queue, kernel);
    } else if (!strcmp(command, "free")) {
        CHECK(hsa_amd_memory_pool_free(memory));
    } else {
        REQUIRE(!strcmp(command, "serve"));
    }
    print_value("done", __atomic_load_n(&calls, __ATOMIC_ACQUIRE));
}

int main(int argc, char **argv) {
    CHECK(hsa_init());
    counter = create_signal(0);
    print_value("pid", (uint64_t)getpid());
    for (int index = 1; index < argc; index++) obey(argv[index]);
    char command[64];
    while (!strcmp(argv[argc - 1], "serve") && scanf("%63s", command) == 1) obey(command);
    return 0;
}
