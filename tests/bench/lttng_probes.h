#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER hsa
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_probes.h"

#if !defined(LTTNG_PROBES_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_PROBES_H

#include <lttng/tracepoint.h>
#include <stdint.h>

LTTNG_UST_TRACEPOINT_EVENT(hsa, load_entry, LTTNG_UST_TP_ARGS(uint64_t, signal),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint64_t, signal, signal)))
LTTNG_UST_TRACEPOINT_EVENT(hsa, load_exit, LTTNG_UST_TP_ARGS(int64_t, result),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int64_t, result, result)))

#endif

#include <lttng/tracepoint-event.h>
