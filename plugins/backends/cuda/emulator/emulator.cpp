#include "emulator/emulator.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

#include "cache/files.hpp"
#include "emulator/grid.hpp"
#include "prelude_text.hpp"
#include "print/code.hpp"
#include "runtime/system.hpp"

namespace fusewright::cuda {
namespace {

// Optimising pays only if a run has more operations than this for each byte of source.
constexpr double work_to_optimise = 5000;
constexpr int32_t dlpack_extension = 12;
constexpr size_t quoted_log_bytes = 2000;
constexpr std::align_val_t memory_alignment{256};

// Holds the files of one compilation, and goes with them.
class Folder {
public:
  Folder() {
    const char* base = std::getenv("TMPDIR");
    path_ = text(base != nullptr && *base != 0 ? base : "/tmp", "/fusewright-XXXXXX");
    if (mkdtemp(path_.data()) == nullptr) fail("cannot make '", path_, "': ", std::strerror(errno));
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    for (const std::string& file : {source(), library(), log()}) unlink(file.c_str());
    rmdir(path_.c_str());
  }

  std::string source() const { return path_ + "/kernels.cpp"; }
  std::string library() const { return path_ + "/kernels.so"; }
  std::string log() const { return path_ + "/log"; }

private:
  std::string path_;
};

void write_or_fail(const std::string& path, const std::string& bytes) {
  if (!cache::write_file(path, bytes)) fail("cannot write '", path, "'");
}

void run_compiler(std::vector<std::string> words, const Folder& folder) {
  words.insert(words.end(), {"-o", folder.library(), folder.source(), "-lm", "-lgcc"});
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  const std::string log = folder.log();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int code = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) {
    fail("the emulator cannot start the C++ compiler '", words[0], "': ", std::strerror(code),
         "\n  the option backend.host_compiler names another");
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0 && access(folder.library().c_str(), R_OK) == 0) return;
  fail("'", words[0], "' did not compile the emulated kernels\n",
       cache::read_file(log).value_or("").substr(0, quoted_log_bytes));
}

std::string translation_unit(const std::vector<Function>& functions, bool counts) {
  std::string source = (counts ? "#define FW_COUNTS_ACCESSES\n" : "") + prelude_of(functions, true);
  for (const Function& function : functions) {
    std::vector<std::string> arguments(function.parameter_count());
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = text("Argument{all[", i, "]}");
    source +=
        text(function.text, "extern \"C\" void run_", function.name,
             "(fusewright::cuda::Hooks* hooks, const long long* all) {\n  fw_hooks = hooks;\n  ",
             function.name, '(', joined(arguments), ");\n}\n");
  }
  return source;
}

class EmulatedModule : public Module {
public:
  EmulatedModule(const std::vector<Function>& functions, const std::string& path, bool counts)
      : functions(functions), counts_accesses(counts) {
    if (functions.empty()) return;
    library_.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL), [](void* handle) {
      if (handle != nullptr) dlclose(handle);
    });
    if (library_ == nullptr) fail("cannot load the emulated kernels: ", dlerror());
    for (const Function& function : functions) {
      void* entry = dlsym(library_.get(), ("run_" + function.name).c_str());
      if (entry == nullptr) fail("the emulated kernels lack ", function.name);
      entries.push_back(reinterpret_cast<Entry>(entry));
    }
  }

  std::unique_ptr<Runner> new_runner() const override;
  std::optional<AccessCounts> counts() const override {
    const std::lock_guard lock(counting);
    return latest_counts;
  }

  const std::vector<Function>& functions;
  std::vector<Entry> entries;
  bool counts_accesses;
  mutable std::mutex counting;
  mutable std::optional<AccessCounts> latest_counts;

private:
  std::shared_ptr<void> library_;
};

class EmulatedRunner : public Runner {
public:
  explicit EmulatedRunner(const EmulatedModule& module) : module_(module) {}

  void run(const Steps& steps, Stream) override {
    // What the last run left would hide a read of something that is not yet written.
    for (const Region region : steps.scratch) std::fill_n(region.address, region.bytes, poison);
    AccessCounts counts;
    for (const Step& step : steps.list) {
      grid_.launch(module_.entries[step.function], module_.functions[step.function], step,
                   module_.counts_accesses ? &counts : nullptr);
    }
    const std::lock_guard lock(module_.counting);
    if (module_.counts_accesses) module_.latest_counts = counts;
  }

  void time(const Steps&, Stream, std::span<double>) override {
    fail("the emulator checks results, and tells no time");
  }

private:
  const EmulatedModule& module_;
  Grid grid_;
};

std::unique_ptr<Runner> EmulatedModule::new_runner() const {
  return std::make_unique<EmulatedRunner>(*this);
}

// Its memory is the host's, and its work is done by the time that it is enqueued.
class Emulator : public Device {
public:
  Emulator(std::string compiler, cache::DiskCache cache, bool counts)
      : compiler_(std::move(compiler)), cache_(std::move(cache)), counts_(counts) {}

  Limits limits() const override { return {}; }
  fw_device_id id() const override { return {dlpack_extension, 0}; }

  Memory allocate(int64_t bytes, const void* contents) override {
    const Memory memory(static_cast<char*>(operator new(bytes + 1, memory_alignment)),
                        [](char* address) { operator delete(address, memory_alignment); });
    if (contents != nullptr) {
      std::memcpy(memory.get(), contents, bytes);
    } else {
      std::memset(memory.get(), poison, bytes);
    }
    return memory;
  }

  Memory allocate_pinned(int64_t bytes) override {
    return {static_cast<char*>(operator new(bytes)),
            [](char* address) { operator delete(address); }};
  }

  std::shared_ptr<void> new_stream() override { return nullptr; }
  void copy(void* to, const void* from, int64_t bytes, Direction, Stream) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void wait(Stream) override {}
  void mark(std::shared_ptr<void>&, Stream) override {}
  void wait_for_marker(void*) noexcept override {}
  void* allocate_on(int64_t bytes, Stream) override {
    return std::memset(operator new(bytes, memory_alignment), poison, bytes);
  }
  void free_on(void* address, Stream) noexcept override {
    operator delete(address, memory_alignment);
  }
  void order(Stream, Stream) override {}
  bool is_capturing(Stream) const override { return false; }

  // Its code calls back into this build, so it is good for no other.
  std::string identity() const override {
    utsname system{};
    uname(&system);
    return text("the emulator ", hash_of(text(system.machine, prelude::hooks, counts_)));
  }

  Binary compile(const std::vector<Function>& functions, double work) const override {
    if (functions.empty()) return {identity(), {}};
    const std::string source = translation_unit(functions, counts_);
    const bool optimises = !counts_ && work > work_to_optimise * static_cast<double>(source.size());
    const std::vector<std::string> command{compiler_,
                                           "-std=c++17",
                                           optimises ? "-O1" : "-O0",
                                           "-ffp-contract=off",
                                           "-fno-strict-aliasing",
                                           "-fno-exceptions",
                                           "-w",
                                           "-pipe",
                                           "-fPIC",
                                           "-shared",
                                           "-nostdlib"};
    const std::string key = text(identity(), ' ', joined(command, " "), '\n', source);
    if (std::optional<std::string> known = cache_.find(key)) return {identity(), {*known}};
    const Folder folder;
    write_or_fail(folder.source(), source);
    run_compiler(command, folder);
    const std::string library = cache::read_file(folder.library()).value_or("");
    if (!library.empty()) cache_.store(key, library);
    return {identity(), {library}};
  }

  std::unique_ptr<Module> load(const std::vector<Function>& functions,
                               const Binary& binary) override {
    if (binary.target != identity())
      decline("its code is for ", binary.target, ", and this device is ", identity());
    if (functions.empty()) return std::make_unique<EmulatedModule>(functions, "", counts_);
    const Folder folder;
    write_or_fail(folder.library(), binary.images.at(0));
    return std::make_unique<EmulatedModule>(functions, folder.library(), counts_);
  }

private:
  std::string compiler_;
  cache::DiskCache cache_;
  bool counts_;
};

}  // namespace

std::shared_ptr<Device> new_emulator(std::string compiler, cache::DiskCache cache,
                                     bool counts_accesses) {
  return std::make_shared<Emulator>(std::move(compiler), std::move(cache), counts_accesses);
}

}  // namespace fusewright::cuda
