// The CPU backend as the host sees it. It runs programs itself, and has others compiled.
#include <dlfcn.h>
#include <sys/stat.h>

#include <filesystem>
#include <mutex>

#include "backend.hpp"
#include "runtime/processor.hpp"
#include "runtime/stored.hpp"

namespace fusewright::cpu {
namespace {

std::string find_compiler() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&find_compiler), &self);
  return std::filesystem::absolute(self.dli_fname).parent_path() / "cpu/compiler.so";
}

// Tells one build from another. Empty if there is no such file.
std::string build_of(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return "";
  return text(file.st_ino, ' ', file.st_size, ' ', file.st_mtim.tv_sec, ' ', file.st_mtim.tv_nsec);
}

// As they were when this library was loaded, since the two share their types.
const std::string compiler_path = find_compiler();
const std::string compiler_build = build_of(compiler_path);

decltype(&fusewright_cpu_compiler) load_compiler() {
  if (compiler_build.empty()) {
    fail("this installation only runs saved programs: it lacks the CPU's compiler, '",
         compiler_path, "'");
  }
  if (build_of(compiler_path) != compiler_build)
    fail("'", compiler_path, "' has been replaced since this process started; start it again");
  void* library = dlopen(compiler_path.c_str(), RTLD_NOW | RTLD_NODELETE);
  void* entry = library != nullptr ? dlsym(library, "fusewright_cpu_compiler") : nullptr;
  if (entry == nullptr) fail("cannot load the CPU's compiler: ", dlerror());
  return reinterpret_cast<decltype(&fusewright_cpu_compiler)>(entry);
}

std::unique_ptr<Executable> make_runnable(Program program, Threads threads) {
  return std::make_unique<RunnableProgram>(std::move(program), threads);
}

class CpuBackend : public Backend {
public:
  static constexpr bool kTakesSymbolicExtents = true;

  CpuBackend(AttrsView options, AttrsView settings)
      : options_(options),
        settings_(settings),
        threads_(choose_threads(options.get_int("threads"), options.get_string("thread_pool"))) {}

  Target target() const override { return compiler().target(); }
  Price price(Graph body) const override { return compiler().price(body); }
  std::unique_ptr<Executable> compile(Graph plan) override {
    return make_runnable(compiler().compile(plan), threads_);
  }

  void save(const Executable& executable, Writer writer) const {
    write_program(writer, static_cast<const RunnableProgram&>(executable).program());
  }
  std::unique_ptr<Executable> load(Reader reader) const {
    return make_runnable(read_program(reader), threads_);
  }
  std::string identity() const {
    return text(processor_identity(), ' ', threads_.count, ' ', compiler_build);
  }

private:
  PlanCompiler& compiler() const {
    const std::lock_guard lock(starting_);
    if (compiler_ == nullptr) {
      static const auto create = load_compiler();
      const PlanCompiler::Workers workers{threads_, run_in_parallel, make_runnable};
      compiler_.reset(create(options_.handle(), settings_.handle(), &workers));
    }
    return *compiler_;
  }

  Attrs options_;
  Attrs settings_;
  Threads threads_;
  mutable std::mutex starting_;
  mutable std::unique_ptr<PlanCompiler> compiler_;
};

}  // namespace
}  // namespace fusewright::cpu

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry, {}, {"dump_directory"});
  fusewright::add_backend<fusewright::cpu::CpuBackend>(
      registry, "cpu", "Vectorised kernels for all cores, compiled in process by LLVM",
      {{"threads", 0, "How many threads compile and run; 0 for one on each core"},
       {"thread_pool", "own", "Whose threads those are: own, or openmp to share them with PyTorch"},
       {"isa", "native",
        "The instructions to use: native, sse2, avx2, avx_vnni, avx512, neon, neon_dotprod or "
        "neon_i8mm"},
       {"winograd", true, "Use fewer multiplications for wide 3x3 convolutions, at some accuracy"},
       {"factor_scales", true,
        "Apply the scales of quantised blocks to their sums, which rounds less often"},
       {"halve_weights", true, "Keep float32 weights in 16 bits, if that loses nothing"},
       {"bfloat16_dot", true,
        "Multiply bfloat16 with vdpbf16ps, which takes subnormal numbers for zero"},
       {"attention", true, "Run attention with an online softmax, which rounds differently"},
       {"tune", false,
        "Time a few schedules of each kernel while compiling, and keep the quickest"},
       {"dump_directory", "", "A folder to get the loops and the assembly of each kernel"}});
  fusewright::add_backend_saving<fusewright::cpu::CpuBackend>(registry, "cpu");
}
