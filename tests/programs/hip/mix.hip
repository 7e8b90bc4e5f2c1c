// Templated kernels, two streams, events, a graph launch and two GPUs.
#include <hip/hip_runtime.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "simkfd.h"

#define CHECK(call)                                                          \
    do {                                                                     \
        if (hipError_t error = (call)) {                                     \
            fprintf(stderr, "line %d: %s\n", __LINE__, hipGetErrorName(error)); \
            exit(99);                                                        \
        }                                                                    \
    } while (0)

namespace demo {
template <typename T, int N> __global__ void fill(T *values) { values[threadIdx.x] = N; }
}
__global__ void timed(int *values) { values[0]++; }
__global__ void in_graph(int *values) { values[1]++; }
__global__ void on_second_gpu(int *values) { values[2]++; }

// Large enough that both releases of HIP give a copy to the copy engines.
constexpr size_t BYTES = 32 << 20;

static void use_streams(char *device, char *host) {
    hipStream_t streams[2];
    hipEvent_t filled;
    for (auto &stream : streams) CHECK(hipStreamCreate(&stream));
    CHECK(hipEventCreate(&filled));
    for (size_t i = 0; i < 3; i++) CHECK(hipMemcpyAsync(device, host, BYTES - i, hipMemcpyHostToDevice, streams[0]));
    for (int i = 0; i < 7; i++) demo::fill<float, 3><<<dim3(4, 2), 64, 512, streams[0]>>>((float *)device);
    CHECK(hipEventRecord(filled, streams[0]));
    CHECK(hipStreamWaitEvent(streams[1], filled, 0));
    for (int i = 0; i < 5; i++) demo::fill<double, 8><<<1, 32, 0, streams[1]>>>((double *)device);
    for (size_t i = 3; i < 5; i++) CHECK(hipMemcpyAsync(host, device, BYTES - i, hipMemcpyDeviceToHost, streams[1]));
    CHECK(hipStreamSynchronize(streams[1]));
}

static void use_events(int *device) {
    hipEvent_t start, stop;
    float ms;
    CHECK(hipEventCreate(&start));
    CHECK(hipEventCreate(&stop));
    simkfd_set_kernel_ns(0, 20000000);
    CHECK(hipEventRecord(start));
    timed<<<1, 1>>>(device);
    CHECK(hipEventRecord(stop));
    CHECK(hipEventSynchronize(stop));
    CHECK(hipEventElapsedTime(&ms, start, stop));
    printf("between_events_ns %.0f\n", ms * 1e6);
    // Here HIP takes both times from the kernel's own signal.
    void *arguments[] = {&device};
    CHECK(hipExtLaunchKernel((const void *)timed, 1, 1, arguments, 0, nullptr, start, stop, 0));
    CHECK(hipEventSynchronize(stop));
    CHECK(hipEventElapsedTime(&ms, start, stop));
    printf("around_kernel_ns %.0f\n", ms * 1e6);
    simkfd_set_kernel_ns(0, 1000);
}

static void use_graph(int *device) {
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int i = 0; i < 4; i++) in_graph<<<1, 1, 0, stream>>>(device);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 3; i++) CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
}

static void use_second_gpu(char *host) {
    int *device;
    CHECK(hipSetDevice(1));
    CHECK(hipMalloc(&device, BYTES + 4096));
    CHECK(hipMemcpy(device, host, BYTES - 5, hipMemcpyHostToDevice));
    for (int i = 0; i < 6; i++) on_second_gpu<<<1, 1>>>(device);
    CHECK(hipDeviceSynchronize());
    printf("leaked %" PRIuPTR "\n", (uintptr_t)device);
}

int main() {
    char *device, *host;
    CHECK(hipMalloc(&device, BYTES));
    CHECK(hipHostMalloc(&host, BYTES, hipHostMallocPortable));
    use_streams(device, host);
    uint64_t earlier = simkfd_kernels_completed();
    use_events((int *)device);
    use_graph((int *)device);
    printf("event_and_graph_kernels %" PRIu64 "\n", simkfd_kernels_completed() - earlier);
    CHECK(hipMalloc(&device, BYTES));
    CHECK(hipFree(device));
    printf("freed %" PRIuPTR "\n", (uintptr_t)device);
    use_second_gpu(host);
    printf("kernels %" PRIu64 "\n", simkfd_kernels_completed());
    printf("copied %" PRIu64 "\n", simkfd_copied_bytes());
}
