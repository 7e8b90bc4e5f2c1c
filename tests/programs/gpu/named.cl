/* One kernel. -DNAME gives its name, and -DGREEDY has it claim many registers. */
kernel void NAME(global int *p) {
#ifdef GREEDY
    __asm__ volatile("" ::: "v39", "a23", "s60");
#endif
    p[0] = 1;
}
