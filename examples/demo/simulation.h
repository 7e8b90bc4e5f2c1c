/* The simulated driver cannot see which pages a program touches, so the solver tells it, and these
 * raise the events that the real driver would. On a real GPU they do nothing. */
#ifndef DEMO_SIMULATION_H
#define DEMO_SIMULATION_H

#include <stddef.h>

int simulated(void);
/* Call these two around a launch: the kernel then runs until it has faulted the memory in. */
void simulate_launch(void);
void simulate_kernel(const void *memory, size_t bytes);
void simulate_host_access(const void *memory, size_t bytes);
void simulate_prefetch(void);

#endif
