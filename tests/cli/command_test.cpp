// Runs the built command as a user would.
#include <sys/wait.h>

#include "cli/tensor_files/npy.hpp"
#include "support.hpp"

namespace fusewright::test {
namespace {

using Numbers = std::vector<double>;

constexpr const char* kModel = R"(fwir 1
input a: float32[2]
input b: float32[2]
sum = Add(a, b)
y = Neg(sum)
output y
)";

class Command : public ::testing::Test {
protected:
  Command() {
    scratch_.write("m.fwir", kModel);
    scratch_.write("p.yaml", "backend: probe\npasses: [probe_peel, probe_fuse]");
    save("in/a.npy", {1, 2});
    save("in/1.npy", {10, 20});
  }

  void save(const std::string& name, const Tensor& tensor) const {
    scratch_.write(name, text(cli::npy_header(tensor.type()), cli::bytes_in(tensor)));
  }
  void save(const std::string& name, std::initializer_list<double> values) const {
    save(name, tensor_of({DType::Float32, {std::ssize(values)}}, values));
  }
  Numbers load(const std::string& name) const {
    return values_of(cli::read_npy(scratch_.path(name)));
  }

  // Runs a shell line in the scratch folder, where `fw` is the command.
  ::testing::AssertionResult gives(const std::string& line, int status,
                                   const std::string& words = "") {
    const std::string script =
        text("cd '", scratch_.path(), "'; export FUSEWRIGHT_PLUGIN_PATH='" PROBE_DIR "'; ",
             "fw() { '" COMMAND_PATH "' \"$@\"; }; (", line, ") >printed 2>&1");
    const int got = std::system(script.c_str());
    printed_ = scratch_.read("printed");
    if (WIFEXITED(got) && WEXITSTATUS(got) == status && printed_.find(words) != printed_.npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << line << ": status " << got / 256 << ", " << printed_;
  }
  ::testing::AssertionResult runs(const std::string& flags, int status,
                                  const std::string& words = "") {
    return gives("fw run --pipeline p.yaml " + flags, status, words);
  }

  Scratch scratch_;
  std::string printed_;
};

TEST_F(Command, RunsFromFilesByNameOrPosition) {
  EXPECT_TRUE(
      runs("m.fwir --inputs in --outputs out --repeat 2 --stats s.json", 0, "2 nodes -> 1 kernel"));
  EXPECT_EQ(load("out/y.npy"), (Numbers{-11, -22}));
  EXPECT_NE(scratch_.read("s.json").find("\"kernels\": 1}"), std::string::npos);
  save("in/0.npy", {3, 4});
  EXPECT_TRUE(runs("m.fwir --inputs in --outputs out --positional --keep sum", 0));
  EXPECT_EQ(load("out/0.npy"), (Numbers{-13, -24}));
  EXPECT_EQ(load("out/1.npy"), (Numbers{13, 24}));
  EXPECT_TRUE(runs("--input b=in/a.npy m.fwir --inputs in", 0, "-2, -4"));
}

TEST_F(Command, FindsAnInputUnderItsPlainOrEncodedName) {
  scratch_.write("c.fwir", "fwir 1\ninput \"x:0\": float32[1]\noutput y = \"x:0\"");
  save("in/x:0.npy", {5});
  EXPECT_TRUE(runs("c.fwir --inputs in", 0, "float32[1]  5"));
  save("in/x%3A0.npy", {6});
  EXPECT_TRUE(runs("c.fwir --inputs in", 0, "float32[1]  6"));
}

TEST_F(Command, WritesUpdatedInputsAndBFloat16AsFloat32) {
  scratch_.write("u.fwir", "fwir 1\ninput a: bfloat16[2]\nn = Add(a, a)\noutput n updates a");
  EXPECT_TRUE(runs("u.fwir --inputs in --outputs out --repeat 3", 0));
  EXPECT_EQ(load("out/a.npy"), (Numbers{2, 4}));
  EXPECT_EQ(cli::read_npy(scratch_.path("out/n.npy")).dtype(), DType::Float32);
}

TEST_F(Command, NamesStayInsideTheFolderAndOffTheTerminal) {
  scratch_.write("n.fwir", text("fwir 1\ninput a: float32[2]\noutput \"../<b>\\x1b\" = a\noutput ",
                                std::string(300, 'n'), " = a"));
  EXPECT_TRUE(runs("n.fwir --inputs in --outputs out", 0, "../<b>\\x1b"));
  EXPECT_EQ(load("out/..%2F%3Cb%3E%1B.npy"), (Numbers{1, 2}));
  EXPECT_EQ(load("out/1.npy"), (Numbers{1, 2}));
  EXPECT_TRUE(gives("ln -s ../in/a.npy out/y.npy", 0));
  EXPECT_TRUE(runs("m.fwir --inputs in --outputs out", 0));
  EXPECT_EQ(load("in/a.npy"), (Numbers{1, 2}));
}

TEST_F(Command, OutputsAppearWholeOrNotAtAll) {
  scratch_.write("big.fwir", "fwir 1\ninput a: int8[]\ninput z: int8[99999]\noutput a\noutput z");
  EXPECT_TRUE(gives("ulimit -f 8; fw run big.fwir --pipeline p.yaml --outputs new/out", 1,
                    "z.npy': File too large"));
  EXPECT_TRUE(gives("test ! -e new && mkdir -p out/z.npy", 0));
  EXPECT_TRUE(runs("big.fwir --outputs out", 1, "not a regular file"));
  EXPECT_TRUE(gives("test \"$(ls -A out)\" = z.npy", 0));
}

TEST_F(Command, BadInputGetsStatus1AndNoOutput) {
  scratch_.write("empty.fwir", "");
  scratch_.write("m.xyz", "?");
  scratch_.write("m.probe", "");
  save("three.npy", {1, 2, 3});
  save("doubles.npy", random_tensor({DType::Float64, {2}}));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"absent.fwir", "cannot read the model 'absent.fwir'"},
      {"in", "is a folder"},
      {"empty.fwir", "empty.fwir"},
      {"m.xyz", "unknown model extension '.xyz'"},
      {"m.fwir --inputs absent", "neither a folder nor"},
      {"m.fwir --inputs .", "input 'a' is missing: '.' has no a.npy or 0.npy or input_0.pb"},
      {"m.fwir --input a=in/a.npy", "input 'b' is missing"},
      {"m.fwir --input c=in/a.npy", "no input 'c'"},
      {"m.fwir --inputs in --input a=three.npy", "expected float32[2], given float32[3]"},
      {"m.fwir --inputs in --input a=doubles.npy", "'a' has the wrong type"},
      {"m.fwir --inputs in --input a=m.xyz", "unknown tensor extension"},
      {"m.fwir --inputs in --shape a=3", "but --shape says [3]"},
      {"m.fwir --shape a=2,3", "not a shape such as 1x128"},
      {"m.probe --shape x=4", "'rows' decides a shape"},
      {"m.fwir --set backend.thread=2", "did you mean 'threads'"},
      {"m.fwir --disable-pass probe_fuze", "did you mean 'probe_fuse'"},
      {"m.fwir --keep sun", "did you mean 'sum'"},
      {"m.fwir --print-after nothing", "no pass named 'nothing' ran"},
      {"m.fwir --plugin-path absent", "plugin path 'absent'"},
      {"m.fwir --stats in", "not a regular file"},
  };
  for (const auto& [flags, message] : cases)
    EXPECT_TRUE(runs(flags + " --outputs out", 1, message));
  EXPECT_TRUE(gives("fw run m.fwir --pipeline absent.yaml", 1, "cannot read the pipeline"));
  EXPECT_TRUE(gives("test ! -e out", 0));
}

TEST_F(Command, WrongUsageGetsStatus2) {
  for (const char* words : {"", "walk", "run", "run m.fwir --fast", "run m.fwir --threads 0",
                            "run m.fwir --set x", "opt m.fwir --check", "run m.fwir m.fwir"})
    EXPECT_TRUE(gives(text("fw ", words), 2));
  EXPECT_TRUE(gives("fw --help", 0, "explain"));
  EXPECT_TRUE(gives("fw --version", 0, fw_version()));
}

TEST_F(Command, ACrashNamesThePass) {
  scratch_.write("p.yaml", "backend: probe\npasses: [probe_crash]");
  EXPECT_TRUE(runs("m.fwir --reproducer r.fwir", 1, "crashed with SIGABRT in pass 'probe_crash'"));
  EXPECT_TRUE(gives("fw test r.fwir", 1, "in pass 'probe_crash' of r.fwir"));
  EXPECT_TRUE(runs("m.fwir --reproducer r.fwir --disable-pass probe_crash && test ! -e r.fwir", 0));
}

TEST_F(Command, CheckNamesTheFirstWrongPassOrKernel) {
  EXPECT_TRUE(runs("m.fwir --check", 0, "check passed"));
  EXPECT_TRUE(runs("m.fwir --check --disable-pass probe_fuse --set backend.spoil=Neg", 1,
                   "the first wrong kernel is number 1 (Neg)"));
  scratch_.write("p.yaml", "backend: probe\npasses: [probe_peel, probe_wrong, probe_fuse]");
  EXPECT_TRUE(runs("m.fwir --check --outputs out --reproducer r.fwir", 1,
                   "the first wrong pass is 'probe_wrong' (step 2)"));
  EXPECT_TRUE(gives("test ! -e out", 0));
  EXPECT_TRUE(gives("fw test r.fwir", 1, "wrong values"));
  EXPECT_TRUE(gives("fw test r.fwir --disable-pass probe_wrong", 0, "1 case passed"));
}

TEST_F(Command, OptPrintsDumpsAndWrites) {
  const std::string opt = "fw opt m.fwir --pipeline p.yaml ";
  EXPECT_TRUE(gives(opt + "--disable-pass probe_fuse | grep Fused", 1));
  EXPECT_TRUE(gives(opt + "--print-after probe_peel", 0, "# After probe_peel"));
  EXPECT_TRUE(gives(opt + "--time-passes", 0, "unchanged"));
  EXPECT_TRUE(gives(opt + "--remarks", 0, "probe_fuse: refused: nothing is left to take in [Neg]"));
  EXPECT_TRUE(gives(opt + "--dump d -o o.fwir && ls d", 0, "00-input.fwir\n02-probe_fuse.fwir\n"));
  EXPECT_TRUE(gives("fw run o.fwir --pipeline reference --inputs in", 0, "1 kernel,"));
}

TEST_F(Command, BenchReportsAMedianAndEachKernel) {
  EXPECT_TRUE(gives("fw bench m.fwir --pipeline p.yaml --repeat 3 --profile --threads 5 --stats s",
                    0, "5 threads  float32[2]  Add, Neg"));
  EXPECT_NE(scratch_.read("s").find("\"median_ms\": "), std::string::npos);
}

TEST_F(Command, ExplainGivesReasonsAndFoldsRepeatsIntoAHarmlessPage) {
  EXPECT_TRUE(gives("fw explain m.fwir --pipeline p.yaml", 0,
                    "probe_fuse: nothing is left to take in (#0)"));
  std::string layers = "fwir 1\ninput v0: float32[2]\n";
  for (int i = 0; i < 4; ++i)
    layers +=
        text('s', i, " = Sin(v", i, ") from [\"<img src=x>\"]\nv", i + 1, " = Cos(s", i, ")\n");
  scratch_.write("l.fwir", layers + "output v4");
  EXPECT_TRUE(gives("fw explain l.fwir --pipeline reference -o l.html", 0, "1      4"));
  const std::string page = scratch_.read("l.html");
  EXPECT_NE(page.find("&lt;img src=x&gt;"), page.npos);
  EXPECT_EQ(page.find("<img"), page.npos);
  EXPECT_EQ(page.find("kernel-2"), page.npos);
}

TEST_F(Command, ListsPluginsAndTheirSchema) {
  EXPECT_TRUE(gives("fw plugins", 0, "scale = 0.5  # A float"));
  EXPECT_TRUE(gives("fw schema", 0, R"("scale": {"type": "number")"));
  scratch_.write("more/libbad.so", "text");
  EXPECT_TRUE(gives("fw plugins --plugin-path more", 1, "libbad.so': it is not a shared library"));
}

TEST_F(Command, CheckBackendTellsRightFromDeclinedFromWrong) {
  EXPECT_TRUE(gives("fw check-backend probe", 0, " 0 declined (-), 0 failed"));
  // A row that is valid for no type would check nothing.
  EXPECT_TRUE(gives("fw check-backend probe | grep -v -e ' ok' -e bool -e passed", 1));
  EXPECT_TRUE(
      gives("fw check-backend probe --only Erfc --set backend.refuse=Erfc", 0, "4 declined"));
  EXPECT_TRUE(gives("fw check-backend probe --only Erfc --set backend.spoil=Erfc", 1, "4 failed"));
}

TEST_F(Command, EveryDirectiveOfACaseCanFail) {
  const std::string sound =
      "# Prose: ignored.\n# backend: probe\n# passes: [probe_fuse]\n# count: Add=1 Fused=1\n";
  scratch_.write("c/ok.fwir", sound + "# kernels: 1\n# special: true\n# tolerance: 0\n" + kModel);
  EXPECT_TRUE(gives("fw test c", 0, "1 case passed"));
  for (const char* directive :
       {"count: Neg=2", "contains: Mul", "lacks: Add", "unchanged: true", "remark: absent",
        "no_remark: nothing is left", "kernels: 2", "launches: 2", "error: bad", "kernel: 1",
        "range: z 0 1", "fallback: absent"}) {
    scratch_.write("c/bad.fwir", text(sound, "# ", directive, '\n', kModel));
    EXPECT_TRUE(gives("fw test c", 1, "1 of 2 cases failed")) << directive;
  }
}

}  // namespace
}  // namespace fusewright::test
