/* Stands in for the ROCr versions that cannot be installed. It has their tables and their ways of loading tools.
 *
 * MOCK_AMD_TABLE="MAJOR SLOTS" sizes the AMD extension table. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t word;
typedef word (*slot_t)(word, word, word, word, word, word, word, word, word, word);
typedef struct { uint32_t major, bytes, step, reserved; slot_t slots[128]; } table_t;
typedef struct { word fields[18]; } directives_t;

static table_t core, amd, finalizer, image;
static struct { uint32_t version[4]; table_t *tables[4]; } root = {{3, 48, 0, 0}, {&core, &amd, &finalizer, &image}};
static word received[10];
static int references;

static word any(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j) {
    memcpy(received, (word[]){a, b, c, d, e, f, g, h, i, j}, sizeof received);
    return 0;
}

static word finalize(word a, word b, word c, directives_t directives, word d, word e, word f) {
    return a + b + c + directives.fields[0] + directives.fields[17] + d + e + f == 1 + 2 + 3 + 4 + 5 + 0 + 6 + 0 ? 0 : 0x1000;
}

static void fill(table_t *table, uint32_t major, uint32_t slots) {
    *table = (table_t){major, 16 + 8 * slots, 0, 0, {0}};
    for (uint32_t slot = 0; slot < slots; slot++) table->slots[slot] = any;
}

extern int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, void *) __attribute__((weak));

static void load_tools(void) {
    void *tables = &root;
    uint64_t id;
    if (getenv("MOCK_REGISTERS") && !rocprofiler_register_library_api_table("hsa", load_tools, 1, &tables, 1, &id)) return;
    if (getenv("MOCK_SKIPS_TOOLS") || !getenv("HSA_TOOLS_LIB")) return;
    ((int (*)(void *, word, word, void *))dlsym(dlopen(getenv("HSA_TOOLS_LIB"), RTLD_LAZY), "OnLoad"))(&root, 3, 0, NULL);
}

int hsa_init(void) {
    if (references++) return 0;
    uint32_t major = 2, slots = 74;
    if (getenv("MOCK_AMD_TABLE")) sscanf(getenv("MOCK_AMD_TABLE"), "%u %u", &major, &slots);
    fill(&core, major, 125);
    fill(&amd, major, slots);
    fill(&finalizer, major, 6);
    fill(&image, major, major == 1 ? 13 : 14);
    finalizer.slots[5] = (slot_t)(void (*)(void))finalize;
    if (major > 2) core.major = finalizer.major = image.major = 2;
    load_tools();
    return 0;
}

/* Calls every slot after hsa_init's, and prints how many leading arguments came through unchanged. */
void mock_call_every_slot(void) {
    static word memory[10][4];
    word arguments[10];
    for (int i = 0; i < 10; i++) arguments[i] = (word)memory[i];
    for (int table = 0; table < 4; table++) {
        for (uint32_t slot = !table; slot < (root.tables[table]->bytes - 16) / 8; slot++) {
            slot_t function = root.tables[table]->slots[slot];
            int intact = 0;
            if (root.tables[table] == &finalizer && slot == 5) {
                directives_t directives = {{[0] = 4, [17] = 5}};
                intact = (uint32_t)((__typeof__(&finalize))(void (*)(void))function)(1, 2, 3, directives, 0, 6, 0) ? 0 : 7;
            } else {
                word *a = arguments;
                memset(received, 0, sizeof received);
                function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
                while (intact < 10 && received[intact] == arguments[intact]) intact++;
            }
            printf("intact %d\n", intact);
        }
    }
}
