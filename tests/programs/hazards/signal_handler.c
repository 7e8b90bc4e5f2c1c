/* A fast timer interrupts calls with a handler that makes one too. The handler runs on the
 * thread's "own" stack or an "alternate" one, or leaves by siglongjmp ("jump"). */
#include <setjmp.h>

#include "alarm.h"
#include "calls.h"

enum { INTERRUPTIONS = 2000, HANDLER_NUMBERS = 1 << 22, MOST_CALLS = 60000 };

static volatile sig_atomic_t handled, jumps;
static volatile uint32_t begun, returned;
static sigjmp_buf loop;
static timer_t timer;

static void arm_timer(void) {
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 5000 + handled * 3}, NULL);
}

static void on_alarm(int signal) {
    (void)signal;
    numbered_call(HANDLER_NUMBERS + handled++);
    if (jumps) siglongjmp(loop, 1);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    CHECK(hsa_init());
    /* In main's frame, so that the handler's frames lie above those that it interrupts. */
    char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    jumps = !strcmp(argv[1], "jump");
    struct sigaction action = {.sa_handler = on_alarm};
    action.sa_flags = strcmp(argv[1], "alternate") ? 0 : SA_ONSTACK;
    sigaction(SIGALRM, &action, NULL);
    timer = create_thread_alarm();

    sigsetjmp(loop, 1);
    while (handled < INTERRUPTIONS && begun < MOST_CALLS) {
        int before = handled;
        arm_timer();
        for (int i = 0; i < 300 && handled == before; i++) {
            numbered_call(begun++);
            returned++;
        }
        while (handled == before) sched_yield();
    }
    print_value("begun", begun);
    print_value("returned", returned);
    print_value("handled", handled);
}
