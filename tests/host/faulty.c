/* Built once for each way in which a library can be wrong, and once as a rival to probe_note. */
#include <fusewright/c/plugin.h>

fw_error* function_that_nothing_defines(void);

static fw_error* run(void* self, fw_graph* graph, fw_pass_context* context) {
  (void)self;
  (void)graph;
  fw_pass_remark(context, NULL, true, "the rival ran");
#ifdef FAULT_unresolved
  return function_that_nothing_defines();
#else
  return NULL;
#endif
}

#ifdef FAULT_no_entry
#define fw_plugin_entry some_other_function
#endif

#ifdef FAULT_too_new
enum { VERSION = FW_API_VERSION + 1 };
#else
enum { VERSION = FW_API_VERSION };
#endif

fw_error* fw_plugin_entry(fw_registry* registry) {
  const fw_pass_def pass = {.size = sizeof(fw_pass_def), .name = "probe_note", .run = run};
  fw_error* error = fw_registry_require(registry, VERSION);
#ifdef FAULT_twice
  if (error == NULL) error = fw_registry_add_pass(registry, &pass);
#endif
  return error != NULL ? error : fw_registry_add_pass(registry, &pass);
}
