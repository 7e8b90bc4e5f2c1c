/* Stands in for one of AMD's own libraries, under whichever soname it is built with. */
int rocprofiler_create_context(void) { return 1; }
int rocprofiler_configure_callback_tracing_service(void) { return 1; }
int rocprofiler_start_context(void) { return 1; }
