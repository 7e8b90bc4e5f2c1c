/* soak SECONDS: a service's life. It makes calls, allocates, runs kernels, pages memory, starts
 * short threads and forks, and prints its own size after each second. */
#include <dirent.h>

#include "calls.h"
#include "simkfd.h"

enum { ROUNDS_A_SECOND = 20, THREADS = 8, CALLS = 100, ROUNDS_A_FORK = 10, BYTES = 4 << 20 };

static void *make_calls(void *unused) {
    numbered_calls(0, CALLS);
    return unused;
}

static uint64_t count_entries(const char *path) {
    DIR *directory = opendir(path);
    uint64_t count = 0;
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    if (directory) closedir(directory);
    return count;
}

/* Some of the tracer's threads have a descriptor table of their own. */
static void print_descriptors(void) {
    DIR *threads = opendir("/proc/self/task");
    uint64_t tracer = 0, program = count_entries("/proc/self/fd");
    for (struct dirent *thread; (thread = readdir(threads));) {
        char path[300];
        snprintf(path, sizeof path, "/proc/self/task/%s/fd", thread->d_name);
        uint64_t count = count_entries(path);
        if (count != program && count > tracer) tracer = count;
    }
    closedir(threads);
    print_value("descriptors", program);
    print_value("private_descriptors", tracer);
}

static void print_size(void) {
    uint64_t mapped_pages, resident_pages;
    FILE *memory = fopen("/proc/self/statm", "r");
    REQUIRE(fscanf(memory, "%" SCNu64 " %" SCNu64, &mapped_pages, &resident_pages) == 2);
    fclose(memory);
    print_value("resident_kib", resident_pages * 4);
    print_value("threads", count_entries("/proc/self/task"));
    print_descriptors();
}

static void fork_a_worker(void) {
    pid_t child = fork();
    if (child == 0) _exit(make_calls(NULL) != NULL);
    REQUIRE(wait_status(child) == 0);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0);
    hsa_queue_t *queue = create_queue(gpu, 64);
    uint64_t kernel = load_kernel(gpu, "add_one"), rounds = 0, forks = 0;
    uint64_t end = now_ns() + atoi(argv[1]) * 1000000000ull;
    while (now_ns() < end) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++) threads[i] = start_thread(make_calls, 0);
        if (rounds % ROUNDS_A_FORK == 0) fork_a_worker(), forks++;
        void *memory = allocate(gpu, BYTES);
        simkfd_migration(SIMKFD_NOW, SIMKFD_NOW, memory, BYTES, SIMKFD_HOST, SIMKFD_GPU_ID(0),
                         SIMKFD_PREFETCH);
        dispatch_and_wait(queue, kernel);
        CHECK(hsa_amd_memory_pool_free(memory));
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
        simkfd_wait_drained();
        usleep(1000000 / ROUNDS_A_SECOND);
        if (++rounds % ROUNDS_A_SECOND == 0) print_size();
    }
    print_value("forks", forks);
    print_value("short_threads", rounds * THREADS);
    print_value("numbered_calls", (rounds * THREADS + forks) * CALLS);
}
