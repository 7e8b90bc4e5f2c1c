/* Becomes its arguments, as the statically linked init of a container does. */
#include <unistd.h>

int main(int argc, char **argv) { return argc > 1 ? execv(argv[1], argv + 1) : 1; }
