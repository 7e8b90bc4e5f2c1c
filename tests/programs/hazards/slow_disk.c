/* Preloaded, it makes every write of trace data slow, and says at exit how many there were. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static _Atomic int delayed;

ssize_t writev(int fd, const struct iovec *parts, int count) {
    delayed++;
    usleep(30000);
    return ((__typeof__(&writev))dlsym(RTLD_NEXT, "writev"))(fd, parts, count);
}

__attribute__((destructor)) static void report(void) { printf("delayed %d\n", delayed); }
