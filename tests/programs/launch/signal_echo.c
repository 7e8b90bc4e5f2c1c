/* Prints each signal that it receives and who sent it, until SIGTERM. SIGTSTP stops it as usual. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("foreground %d\n", tcgetpgrp(STDIN_FILENO) == getpgrp());
    printf("pid %d\n", getpid());
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(&signals, &info);
        if (number > 0) printf("signal %d %s\n", number, info.si_pid == getppid() ? "forwarded" : "direct");
        if (number == SIGTERM) return 42;
    }
}
