/* Preloaded, this counts calls by symbol, which has nothing in common with the tracer's way through the table.
 * FUNCTIONS is a list of X(name). */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

typedef uint64_t word;

#define X(name)                                                                                     \
    word name(word a, word b, word c, word d, word e, word f) {                                     \
        fputs("called " #name "\n", stderr);                                                        \
        return ((word(*)(word, word, word, word, word, word))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f); \
    }
FUNCTIONS
