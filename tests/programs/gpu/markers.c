/* ROCTx calls, with no HSA runtime started unless a scenario does so. */
#include <dlfcn.h>
#include <errno.h>

#include "scenario.h"

static void set_up(void) {}

static void *stop_range(void *id) {
    REQUIRE(roctxNameOsThread("helper") == 0);
    roctx_thread_id_t tid;
    REQUIRE(roctxGetThreadId(&tid) == 0 && tid == (uint64_t)gettid());
    REQUIRE(roctxRangePop() == -1);
    roctxRangeStop(*(roctx_range_id_t *)id);
    return NULL;
}

static void kinds(void) {
    errno = EDOM;
    char name[] = "outer";
    REQUIRE(roctxRangePush(name) == 0);
    REQUIRE(errno == EDOM);
    name[0] = '?';
    REQUIRE(roctxRangePush("inner") == 1);
    roctxMark("instant");
    roctx_range_id_t id = roctxRangeStart("across threads");
    REQUIRE(id != 0 && roctxRangeStart("never stopped") != id);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, stop_range, &id) == 0 && pthread_join(thread, NULL) == 0);
    REQUIRE(roctxRangePop() == 1);
    CHECK(hsa_init());
    REQUIRE(roctxRangePop() == 0);
    REQUIRE(roctxRangePop() == -1);
    roctxRangeStop(id);
    roctxRangeStop(12345);
}

static void odd_names(void) {
    static char huge[100001];
    memset(huge, 'x', sizeof huge - 1);
    roctxMarkA(NULL);
    roctxMarkA("\"quoted\"\n\xff");
    roctxRangePushA(huge);
    raise(SIGKILL);
}

static void pausing(void) {
    roctxMarkA("before");
    REQUIRE(roctxProfilerPause(0) == 0);
    roctxMarkA("hidden mark");
    roctxRangePushA("hidden range");
    roctxRangePop();
    roctxRangePushA("lasts into the window");
    REQUIRE(roctxProfilerResume(0) == 0);
    roctxRangePop();
}

static void forwarding(void) {
    roctxMarkA("early");
    const char *path = getenv("LOAD_ROCTX");
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    REQUIRE(library || !path);
    roctxMarkA("mark");
    print_value("result", (uint64_t)roctxRangePushA("pushed"));
    if (library) dlclose(library);
    print_value("result", (uint64_t)roctxRangePop());
    roctx_range_id_t id = roctxRangeStartA("started");
    print_value("result", id);
    roctxRangeStop(id);
    print_value("result", (uint64_t)roctxProfilerResume(0));
}

RUN_SCENARIOS(SCENARIO(kinds), SCENARIO(odd_names), SCENARIO(pausing), SCENARIO(forwarding))
