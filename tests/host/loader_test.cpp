#include <cstdlib>

#include "common/files.hpp"
#include "recorder.hpp"

namespace fusewright::test {
namespace {

std::string faulty(const std::string& name) { return FAULTY_DIR "/libfusewright_" + name + ".so"; }

Pipeline noting(const Host& host) {
  return Pipeline::parse(host, "backend: reference\npasses: [probe_note]");
}

Host host_with(const std::string& path) {
  Host made;
  made.add_path(path);
  return made;
}

TEST(Loader, NamesTheLibraryAndWhatIsWrongWithIt) {
  const Scratch scratch;
  const std::string whole = core::read_file(faulty("rival"), "library");
  const std::vector<std::pair<std::string, std::string>> cases{
      {faulty("too_new"), "it is too new"},
      {faulty("no_entry"), "it is not a Fusewright plugin"},
      {faulty("twice"), "it registers the pass 'probe_note' twice"},
      {faulty("unresolved"), "undefined symbol: function_that_nothing_defines"},
      {scratch.write("empty.so", ""), "the file is empty"},
      {scratch.write("text.so", "hello"), "it is not a shared library"},
      {scratch.write("cut.so", whole.substr(0, 2000)), "the file is cut off"},
      {scratch.path("absent.so"), "No such file"},
  };
  for (const auto& [path, cause] : cases) {
    const auto load = [listed = path] { pipeline("plugins: ['" + listed + "']"); };
    EXPECT_TRUE(fails_with(load, cause));
    EXPECT_TRUE(fails_with(load, path));
  }
}

TEST(Loader, AMissingNameSaysWhereItLookedAndSuggests) {
  const auto load = [] { pipeline("passes: [probe_nite]"); };
  EXPECT_TRUE(fails_with(load, "unknown pass 'probe_nite'; did you mean 'probe_note'?"));
  EXPECT_TRUE(fails_with(load, core::folder_of(PROBE_LIBRARY)));
}

TEST(Loader, ALibraryIsLoadedOnlyWhenNeeded) {
  const Scratch scratch;
  scratch.write("libbad.so", "not a library");
  scratch.write("libbad.so.manifest", "pass probe_note\n");
  const Host lazy = host_with(scratch.path());
  EXPECT_NO_THROW(Pipeline(lazy, "reference"));
  EXPECT_TRUE(fails_with([&] { noting(lazy); }, "libbad.so': it is not a shared library"));
}

TEST(Loader, ADeletedLibraryIsNamed) {
  const Scratch scratch;
  scratch.write("libgone.so.manifest", "pass probe_note\n");
  EXPECT_TRUE(
      fails_with([&] { noting(host_with(scratch.path())); }, "libgone.so', which is missing"));
}

TEST(Loader, AStaleManifestIsNamed) {
  const Scratch scratch;
  scratch.write("libold.so", core::read_file(faulty("rival"), "library"));
  scratch.write("libold.so.manifest", "backend lost\n");
  EXPECT_TRUE(fails_with([&] { Pipeline::parse(host_with(scratch.path()), "backend: lost"); },
                         "lacks the backend lost, which its manifest lists"));
}

TEST(Loader, TwoLibrariesWithOneNameAreAnErrorUnlessThePipelineListsOne) {
  const Host both = host_with(PROBE_LIBRARY);
  both.add_path(faulty("rival"));
  EXPECT_TRUE(fails_with([&] { noting(both); }, "two libraries offer the pass probe_note"));
  EXPECT_TRUE(fails_with([&] { noting(both); }, faulty("rival")));
  const std::string yaml =
      "{backend: probe, passes: [probe_note], plugins: [libfusewright_rival.so]}";
  EXPECT_EQ(record(Pipeline::parse(both, yaml, FAULTY_DIR "/p.yaml")).remarks, "the rival ran");
}

TEST(Loader, AListedLibraryReplacesAPassForItsOwnPipelineOnly) {
  const std::string listed = "plugins: ['" + faulty("rival") + "']\n";
  EXPECT_EQ(record(pipeline(listed + "passes: [probe_alias]")).remarks, "the rival ran");
  EXPECT_EQ(record(noting(host())).remarks, "plain 1 0.5 [] 0 0");
}

TEST(Loader, ReadsThePluginPathOfTheEnvironment) {
  EXPECT_TRUE(fails_with([] { noting(Host()); }, "unknown pass"));
  ::setenv("FUSEWRIGHT_PLUGIN_PATH", ("/absent::" + core::folder_of(PROBE_LIBRARY)).c_str(), 1);
  EXPECT_NO_THROW(noting(Host()));
  ::unsetenv("FUSEWRIGHT_PLUGIN_PATH");
}

TEST(Loader, AProgramsOwnPassWins) {
  const Host own = host_with(PROBE_LIBRARY);
  own.add_plugin("mine", [](const Registry& registry) {
    registry.add_pass("probe_note", "", [](Graph, PassContext c) { c.remark({}, allow("mine")); });
  });
  EXPECT_EQ(record(noting(own)).remarks, "mine");
}

TEST(Loader, AFaultyPassIsNamedWithItsLibrary) {
  const std::string library = core::resolve_path(PROBE_LIBRARY);
  EXPECT_TRUE(fails_with([] { record(pipeline("passes: [probe_throw]")); },
                         "pass 'probe_throw' (" + library + ") failed"));
  EXPECT_TRUE(fails_with([] { record(pipeline("passes: [probe_cycle]")); },
                         "pass 'probe_cycle' (" + library + ") left an invalid graph"));
}

}  // namespace
}  // namespace fusewright::test
