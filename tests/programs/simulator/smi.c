/* Reads an SMI stream as a tracer would, and prints the lines after checking the FIFO's rules. */
#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "common.h"
#include "simkfd.h"

#define SMI_EVENTS 0xc0084b1f
#define GPU SIMKFD_GPU_ID(0)

static char buffer[16384];

static void print_counter(const char *name) {
    char path[128];
    snprintf(path, sizeof path, "/sys/class/kfd/kfd/proc/%d/%s", getpid(), name);
    FILE *file = fopen(path, "r");
    uint64_t value;
    REQUIRE(file && fscanf(file, "%" SCNu64, &value) == 1);
    print_value(name, value);
}

static void set_mask(int stream, uint64_t mask) { REQUIRE(write(stream, &mask, 8) == 8); }
static int is_empty(int stream) { return read(stream, buffer, 1) < 0 && errno == EAGAIN; }

static void print_each_event(int stream) {
    const void *page = (void *)0x7f1200000000;
    simkfd_vm_fault(GPU, "a name beyond 15 bytes");
    simkfd_thermal_throttle(GPU, 1, 16);
    simkfd_pre_reset(GPU, 26, "RAS error");
    simkfd_post_reset(GPU, 26);
    simkfd_migration(10, 20, page, 2 << 20, SIMKFD_HOST, GPU, SIMKFD_PAGEFAULT_GPU);
    simkfd_migrate_end(25, page, 1, GPU, SIMKFD_HOST, SIMKFD_TTM_EVICTION, -ENOMEM);
    simkfd_page_fault(30, 40, page, GPU, 1, 1);
    simkfd_eviction(50, 3000050, GPU, SIMKFD_EVICT_TTM);
    simkfd_unmap(70, page, 4096, GPU, SIMKFD_UNMAP_FROM_CPU);
    simkfd_process_start(GPU, "app");
    REQUIRE(poll(&(struct pollfd){stream, POLLIN, 0}, 1, 0) == 1);
    REQUIRE(read(stream, buffer, 5) == 5);
    ssize_t rest = read(stream, buffer + 5, sizeof buffer - 5);
    fwrite(buffer, 1, 5 + rest, stdout);
}

static void overflow(int stream) {
    simkfd_hold_reads();
    for (int i = 0; i < 1000; i++) simkfd_page_fault_end(1, NULL, GPU, 0);
    REQUIRE(is_empty(stream));
    simkfd_release_reads();
    ssize_t bytes = read(stream, buffer, sizeof buffer);
    ssize_t line = strchr(buffer, '\n') + 1 - buffer;
    REQUIRE(bytes / line + simkfd_dropped_lines() == 1000);
    print_value("fifo_bytes", bytes);
    simkfd_wait_drained();
}

int main(void) {
    CHECK(hsa_init());
    int device = open("/dev/kfd", O_RDWR);
    uint32_t args[2] = {GPU, 0};
    if (device < 0 || ioctl(device, SMI_EVENTS, args)) {
        print_value("errno", errno);
        return 0;
    }
    REQUIRE(fcntl(args[1], F_GETFD) == 0);
    int stream = dup2(args[1], 500);
    close(args[1]);

    if (fork() == 0) _exit(ioctl(device, SMI_EVENTS, args) && errno == EBADF ? 0 : 1);
    int status;
    REQUIRE(wait(&status) > 0 && status == 0);

    REQUIRE(write(stream, buffer, 4) < 0 && errno == EFAULT);
    set_mask(stream, 1);
    simkfd_thermal_throttle(GPU, 1, 1);
    REQUIRE(is_empty(stream));
    set_mask(stream, 0x1fff);
    REQUIRE(simkfd_listeners() == 1);

    print_each_event(stream);
    overflow(stream);
    print_counter("counters_1000/faults");
    print_counter("counters_1000/page_in");
    print_counter("stats_1000/evicted_ms");
    close(stream);
    REQUIRE(simkfd_listeners() == 0);
}
