// The runtime's stand-in for reader.cpp and yaml_parser.cpp. With no passes to arrange, a pipeline
// is only a backend with its options.
#include "pipeline/pipeline.hpp"

using namespace fusewright;
using namespace fusewright::core;

Yaml fusewright::core::parse_yaml(std::string_view, const std::string& origin) {
  fail(origin, ": this is Fusewright's runtime, which only runs saved programs and reads no YAML");
}

fw_error* fw_pipeline_load(fw_host* host, const char* source, fw_pipeline** pipeline) {
  return detail::guarded([&] {
    if (std::string_view(source).find_first_of("/.") != std::string_view::npos)
      parse_yaml("", source);
    const Definition& backend = host->find(Kind::Backend, source);
    fw_pipeline made{.host = share(host), .backend_choice = {&backend, backend.defaults}};
    made.renew_backends();
    *pipeline = new fw_pipeline(std::move(made));
  });
}

fw_error* fw_pipeline_parse(fw_host*, const char* text, size_t length, const char* origin,
                            fw_pipeline**) {
  return detail::guarded([&] { parse_yaml({text, length}, origin); });
}
