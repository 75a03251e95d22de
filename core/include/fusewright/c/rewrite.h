/* Rewrite rules: patterns and their replacements, written as docs/rules.md defines. */
#ifndef FUSEWRIGHT_C_REWRITE_H
#define FUSEWRIGHT_C_REWRITE_H

#include <fusewright/c/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A list of rules. Any number of threads may use it, while none adds to it. */
typedef struct fw_rules fw_rules;
/* One place where a pattern matches. It is valid during the callback only. */
typedef struct fw_match fw_match;

/* Owned, and empty. */
FW_API fw_rules* fw_rules_new(void);
FW_API void fw_rules_free(fw_rules* rules);
/* Adds all the rules of the text, or none. `origin` names it in messages; if that ends with
 * ":LINE:COLUMN", the text starts there, and its other lines are indented as far. */
FW_API fw_error* fw_rules_add(fw_rules* rules, const char* text, size_t length, const char* origin);

/* Gives the replacement for a rule that has no arrow: one value for each result of the pattern, or
 * none to leave the match alone. It may add nodes, and must edit nothing else. */
typedef fw_error* (*fw_replacer)(void* self, const fw_match* match, fw_value_sink result,
                                 void* result_self);

/* Rewrites the graph and its bodies until no rule applies, and says how often one did. `replace`
 * may be null. In a pass, an inexact rule runs only under `fast_math` or if the pass's option
 * `allow` names it; the option `check` tests the rules first; and remarks tell what fired and what
 * nearly did. With a null `context`, every rule runs. */
FW_API fw_error* fw_rules_apply(const fw_rules* rules, fw_graph* graph, fw_pass_context* context,
                                fw_replacer replace, void* self, size_t* fired);
/* For a pass that walks the graph itself. Builds what the first matching rule of that name would
 * put in the place of `value`, or gives null. It replaces nothing. */
FW_API fw_error* fw_rules_replacement(const fw_rules* rules, const char* name, fw_value* value,
                                      fw_value** replacement);

/* Runs both sides of each rule through the interpreter, on drawn types, shapes and values. `report`
 * says for which element types it held, or gives a counter-example. */
FW_API fw_error* fw_rules_check(const fw_rules* rules, fw_host* host, fw_replacer replace,
                                void* self,
                                void (*verdict)(void* self, const char* rule, bool passed,
                                                const char* report),
                                void* verdict_self);

FW_API const char* fw_match_rule(const fw_match* match);
/* Null if the pattern has no such value, or if it is in a part that did not match. */
FW_API fw_value* fw_match_value(const fw_match* match, const char* name);
/* The other variables, by their names without the `$`: attributes, constants, extents and types. */
FW_API const fw_attrs* fw_match_variables(const fw_match* match);
/* The values to be replaced; null past the last. */
FW_API fw_value* fw_match_result(const fw_match* match, size_t index);
FW_API void fw_match_nodes(const fw_match* match, fw_node_sink sink, void* self);

/* Asks the driver to run this pass again, with the same options, just before the next pass of that
 * name, if a pass in between has added an operator with a recipe. */
FW_API void fw_pass_repeat_for_recipes(fw_pass_context* context, const char* before);

#ifdef __cplusplus
}
#endif
#endif
