#include "recorder.hpp"

namespace fusewright::test {
namespace {

TEST(Pipeline, RefusesBadTextWithItsPlace) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "p.yaml: the pipeline is empty"},
      {",", "p.yaml:"},
      {"[a]", "1:1: a pipeline must be a map"},
      {"passes: []", "needs `backend` or `extends`"},
      {"backend: probe\npases: []",
       "2:1: unknown key 'pases' in a pipeline; did you mean 'passes'?"},
      {"backend: probe\nbackend: probe", "2:1: duplicate key 'backend'"},
      {"\xEF\xBB\xBFwrong: 1", "1:1: unknown key"},
      {"\xFF\xFEx", "UTF-16"},
      {"backend: caf\xE9", "1:10: this is not UTF-8 text"},
      {"backend: probe\n---\nbackend: probe", "after the end of the first YAML document"},
      {"backend: \"probe\npasses: []", "a quote above is never closed"},
      {"backend:\xC2\xA0probe\npasses: []", "no-break space"},
      {"```yaml\nbackend: probe\n```", "Markdown fence"},
      {"backend: &a [*a]", "anchors are not supported"},
      {"backend: !!str probe", "tags are not supported"},
      {"passes: " + std::string(100, '[') + std::string(100, ']'), "nested more than"},
      {"backend:\nfast_math: true", "1:1: the name of a backend must be a string, not nothing"},
      {"backend: prob", "1:10: unknown backend 'prob'; did you mean 'probe'?"},
      {"backend: {threads: 2}", "a backend needs a `name`"},
      {"backend: {name: probe, thread: 2}", "1:24: backend 'probe' has no option 'thread'; did"},
      {"backend: {name: probe, threads: 1e3}",
       "1:33: option 'threads' of backend 'probe' must be an"},
      {"backend: {name: probe, threads: '2'}", "not the quoted text '2'"},
      {"backend: {name: probe, refuse: Add}", "must be a list"},
      {"backend: probe\nfast_math: yes", "2:12: `fast_math` must be true or false"},
      {"backend: probe\npasses: probe_note", "`passes` must be a list"},
      {"backend: probe\npasses:\n- probe_note:\n  flag: true",
       "4:3: 'flag' stands beside the pass"},
      {"backend: probe\npasses: [probe_note: 3]", "must be a map"},
      {"backend: probe\npasses: [repeat]", "`repeat` needs `passes`"},
      {"backend: probe\npasses: [repeat: {passes: [], max: 0}]", "`max` must be from 1"},
      {"backend: probe\npasses: [probe_late]",
       "2:10: pass 'probe_late' must come after 'probe_note', which is not in the pipeline: it "
       "reads"},
      {"backend: probe\npasses: [probe_note, probe_late, probe_peel]",
       "must come after 'probe_peel': it reads their notes"},
      {"extends: referense", "1:10: unknown pipeline 'referense'; did you mean 'reference'?"},
      {"extends: reference\nremove: [cse]", "2:10: the pipeline has no pass 'cse'"},
      {"extends: reference\ninsert: [{pass: a}]", "either `after` or `before`"},
  };
  for (const auto& [yaml, message] : cases) {
    EXPECT_TRUE(fails_with([text = yaml] { Pipeline::parse(host(), text, "p.yaml"); }, message))
        << yaml;
  }
}

TEST(Pipeline, ReadsAFileAsEditorsSaveIt) {
  const std::string yaml =
      "\xEF\xBB\xBF---\r\nbackend: probe\r\npasses:\r\n    - probe_note: {word: "
      "\xC3\xA9}\r\n...\r\n";
  EXPECT_EQ(record(Pipeline::parse(host(), yaml)).remarks, "\xC3\xA9 1 0.5 [] 0 0");
}

TEST(Pipeline, GivesTypedOptionsToEachUseOfAPass) {
  const Pipeline both = pipeline(
      "passes: [probe_note: {word: 'no', number: 010, scale: 2, list: [1, -2], flag: true}, "
      "probe_alias]");
  EXPECT_EQ(record(both).remarks, "no 10 2 [1, -2] 1 0; plain 1 0.5 [] 0 0");
  both.set("probe_note.list", "3,4");
  both.set("probe_alias.word", "a: b");
  both.set("fast_math", "true");
  EXPECT_EQ(record(both).remarks, "a: b 10 2 [3, 4] 1 1; a: b 1 0.5 [3, 4] 0 1");
  EXPECT_EQ(record(Pipeline::parse(host(), both.print())).remarks, record(both).remarks);
}

TEST(Pipeline, RefusesBadEdits) {
  const Pipeline edited = pipeline("passes: [probe_note, probe_late]");
  EXPECT_TRUE(fails_with([&] { edited.set("probe_note.number", "x"); }, "must be an integer"));
  EXPECT_TRUE(fails_with([&] { edited.set("probe_nose.flag", "true"); }, "mean 'probe_note'"));
  EXPECT_TRUE(fails_with([&] { edited.set("fastmath", "true"); }, "mean 'fast_math'"));
  EXPECT_TRUE(fails_with([&] { edited.disable("probe_peel"); }, "no such pass"));
  edited.disable("probe_note");
  EXPECT_TRUE(fails_with([&] { record(edited); }, "must come after 'probe_note'"));
  edited.disable("probe_late");
  EXPECT_EQ(record(edited).passes, "");
}

TEST(Pipeline, RepeatsUntilNothingChangesOrItsLimit) {
  EXPECT_EQ(record(pipeline("passes: [repeat: {passes: [probe_peel]}]")).passes,
            "probe_peel* probe_peel* probe_peel");
  EXPECT_EQ(record(pipeline("passes: [repeat: {passes: [probe_peel], max: 1}]")).passes,
            "probe_peel*");
}

TEST(Pipeline, ExtendsAndEditsAnother) {
  const Scratch scratch;
  scratch.write("base/base.yaml",
                "backend: {name: probe, threads: 3}\n"
                "passes: [not_installed, probe_alias, repeat: {passes: [probe_wrong], max: 2}]");
  const std::string child = scratch.write("child.yaml", R"(
extends: base/base.yaml
remove: [not_installed]
insert:
  - {pass: probe_price, after: probe_note}
  - {pass: probe_late, after: probe_note}
  - {pass: {probe_note: {number: 5}}, before: probe_wrong}
replace: {probe_wrong: probe_fuse}
)");
  EXPECT_EQ(Pipeline(host(), child).print(),
            "backend: {name: probe, threads: 3}\npasses: [probe_note, probe_price, probe_late, "
            "{repeat: {passes: [{probe_note: {number: 5}}, probe_fuse], max: 2}}]\n");
  const std::string loop = scratch.write("loop.yaml", "extends: ./loop.yaml");
  EXPECT_TRUE(fails_with([&] { Pipeline(host(), loop); }, "extends itself"));
}

TEST(Pipeline, PricesEqualKernelsOnce) {
  EXPECT_EQ(record(pipeline("backend: probe\npasses: [probe_price]")).remarks,
            "quote 1; quote 1; quote 1; quote 1");
}

TEST(Pipeline, AnObserverCanStopIt) {
  struct Stopper : Observer {
    void remark(std::string_view, Node, const Decision&) override { fail("enough"); }
  } stopper;
  const OwnedGraph graph = parse("input x: float32[]\noutput x");
  EXPECT_TRUE(fails_with([&] { pipeline("passes: [probe_note]").run(graph, &stopper); }, "enough"));
}

TEST(Pipeline, WritesAFormatsFilesTogetherAndInTheirFolder) {
  const Scratch scratch;
  const OwnedGraph graph = parse("input x: float32[]\noutput x");
  const Pipeline writer = pipeline("passes: []");
  writer.write(graph, scratch.path("a/m.probe"));
  EXPECT_EQ(scratch.read("a/m.probe"), "first and last");
  EXPECT_EQ(scratch.read("a/beside.txt"), "other");
  writer.set("probe_format.beside", "../escaped");
  EXPECT_TRUE(fails_with([&] { writer.write(graph, scratch.path("b/m.probe")); }, "not a plain"));
  EXPECT_TRUE(fails_with([&] { scratch.read("b"); }, "No such file"));
}

}  // namespace
}  // namespace fusewright::test
