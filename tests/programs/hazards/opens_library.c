/* opens_library PATH: loads a library. With -DTLS_KIB, each thread's stack must also hold that much thread-local data. */
#include <dlfcn.h>

#include "common.h"

#ifdef TLS_KIB
__thread char ballast[TLS_KIB << 10];
#endif

int main(int count, char **arguments) { REQUIRE(count == 2 && dlopen(arguments[1], RTLD_NOW)); }
