/* The counter functions of a libhsakmt from before September 2023 on an APU, whose IOMMU block could
 * be read. It prints each step, and a counter's value is its id times 100 plus its block's index. */
#include <hsakmt.h>
#include <stdio.h>

enum { GPU_NODE = 1, TRACE_ID = 77, COUNTERS = 3 };

#pragma pack(push, 4)
static struct {
    HSAuint32 block_count, concurrent;
    struct {
        HSA_UUID id;
        HSAuint32 counter_count, concurrent;
        HsaCounter counters[COUNTERS];
    } blocks[3];
} table;
#pragma pack(pop)

static HsaCounter registered[8];
static HSAuint32 registered_count;
static HSAuint64 *buffer;

static HSAKMT_STATUS step(const char *name, HSATraceId id) {
    printf("thunk %s\n", name);
    return id == TRACE_ID ? HSAKMT_STATUS_SUCCESS : HSAKMT_STATUS_INVALID_HANDLE;
}

static HSAKMT_STATUS step_on(HSAuint32 node, const char *name, HSATraceId id) {
    return node == GPU_NODE ? step(name, id) : HSAKMT_STATUS_INVALID_NODE_UNIT;
}

HSAKMT_STATUS hsaKmtOpenKFD(void) { return HSAKMT_STATUS_SUCCESS; }
HSAKMT_STATUS hsaKmtCloseKFD(void) { return HSAKMT_STATUS_SUCCESS; }

HSAKMT_STATUS hsaKmtAcquireSystemProperties(HsaSystemProperties *system) {
    system->NumNodes = GPU_NODE + 1;
    return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeProperties(HSAuint32 node, HsaNodeProperties *properties) {
    *properties = (HsaNodeProperties){.NumFComputeCores = node == GPU_NODE ? 32 : 0};
    return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtPmcGetCounterProperties(HSAuint32 node, HsaCounterProperties **properties) {
    const HSA_UUID ids[] = {HSA_PROFILEBLOCK_AMD_IOMMUV2, HSA_PROFILEBLOCK_AMD_KERNEL_DRIVER, {1, 2, 3, {4}}};
    const HSA_PROFILE_TYPE types[] = {HSA_PROFILE_TYPE_PRIVILEGED_IMMEDIATE, HSA_PROFILE_TYPE_PRIVILEGED_STREAMING,
                                      HSA_PROFILE_TYPE_NONPRIV_STREAMING};
    table.block_count = 3;
    for (HSAuint32 block = 0; block < 3; block++) {
        table.blocks[block].id = ids[block];
        table.blocks[block].counter_count = COUNTERS;
        table.blocks[block].concurrent = 2;
        for (int id = 0; id < COUNTERS; id++)
            table.blocks[block].counters[id] = (HsaCounter){.Type = types[block], .CounterId = id, .BlockIndex = block};
    }
    *properties = (HsaCounterProperties *)&table;
    return node == GPU_NODE ? HSAKMT_STATUS_SUCCESS : HSAKMT_STATUS_INVALID_NODE_UNIT;
}

HSAKMT_STATUS hsaKmtPmcRegisterTrace(HSAuint32 node, HSAuint32 count, HsaCounter *counters, HsaPmcTraceRoot *root) {
    if (node != GPU_NODE || count > 8) return HSAKMT_STATUS_INVALID_PARAMETER;
    for (registered_count = 0; registered_count < count; registered_count++)
        registered[registered_count] = counters[registered_count];
    *root = (HsaPmcTraceRoot){4096, 1, TRACE_ID};
    return step("register", TRACE_ID);
}

HSAKMT_STATUS hsaKmtPmcStartTrace(HSATraceId id, void *memory, HSAuint64 bytes) {
    if ((size_t)memory % 4096 || bytes < 4096) return HSAKMT_STATUS_INVALID_PARAMETER;
    buffer = memory;
    return step("start", id);
}

/* Values come in order of block, not of registration. */
HSAKMT_STATUS hsaKmtPmcQueryTrace(HSATraceId id) {
    HSAuint64 *next = buffer;
    for (HSAuint32 block = 0; block < 3; block++)
        for (HSAuint32 i = 0; i < registered_count; i++)
            if (registered[i].BlockIndex == block) *next++ = registered[i].CounterId * 100 + block;
    return step("query", id);
}

HSAKMT_STATUS hsaKmtPmcStopTrace(HSATraceId id) { return step("stop", id); }
HSAKMT_STATUS hsaKmtPmcAcquireTraceAccess(HSAuint32 node, HSATraceId id) { return step_on(node, "acquire", id); }
HSAKMT_STATUS hsaKmtPmcReleaseTraceAccess(HSAuint32 node, HSATraceId id) { return step_on(node, "release", id); }
HSAKMT_STATUS hsaKmtPmcUnregisterTrace(HSAuint32 node, HSATraceId id) { return step_on(node, "unregister", id); }
