#include "driver/nvrtc.hpp"

#include <fusewright/c/machine.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>

#include "cache/files.hpp"
#include "print/code.hpp"

namespace fusewright::cuda {
namespace {

struct Nvrtc {
  Library library;
  FW_IMPORT(nvrtcVersion);
  FW_IMPORT(nvrtcGetErrorString);
  FW_IMPORT(nvrtcGetNumSupportedArchs);
  FW_IMPORT(nvrtcGetSupportedArchs);
  FW_IMPORT(nvrtcCreateProgram);
  FW_IMPORT(nvrtcDestroyProgram);
  FW_IMPORT(nvrtcCompileProgram);
  FW_IMPORT(nvrtcGetProgramLogSize);
  FW_IMPORT(nvrtcGetProgramLog);
  FW_IMPORT(nvrtcGetPTXSize);
  FW_IMPORT(nvrtcGetPTX);
  FW_IMPORT(nvrtcGetCUBINSize);
  FW_IMPORT(nvrtcGetCUBIN);

  template <class Pointer, class... Arguments>
  void operator()(const Import<Pointer>& function, Arguments... arguments) const {
    const nvrtcResult result = function.call(arguments...);
    if (result != NVRTC_SUCCESS) fail(function.name, " failed: ", nvrtcGetErrorString.call(result));
  }
};

struct Goal {
  int architecture;
  bool is_ptx;

  std::string name() const { return text(is_ptx ? "compute_" : "sm_", architecture); }
};

// Machine code runs on one family of devices, and PTX on all later ones too.
Goal goal_for(const Nvrtc& api, int architecture) {
  int count = 0;
  api(api.nvrtcGetNumSupportedArchs, &count);
  std::vector<int> ascending(count);
  api(api.nvrtcGetSupportedArchs, ascending.data());
  const auto later = std::ranges::upper_bound(ascending, architecture);
  if (later == ascending.begin()) fail("this NVRTC no longer compiles for sm_", architecture);
  return {later[-1], later[-1] != architecture};
}

class Compilation {
public:
  Compilation(const Nvrtc& api, const Function& function, const std::string& source,
              const std::vector<std::string>& options)
      : api_(api) {
    nvrtcProgram program = nullptr;
    api_(api_.nvrtcCreateProgram, &program, source.c_str(), (function.name + ".cu").c_str(), 0,
         nullptr, nullptr);
    program_.reset(program, [&api](nvrtcProgram done) { api.nvrtcDestroyProgram.call(&done); });
    std::vector<const char*> words(options.size());
    for (size_t i = 0; i < words.size(); ++i) words[i] = options[i].c_str();
    const nvrtcResult result =
        api_.nvrtcCompileProgram.call(program, static_cast<int>(words.size()), words.data());
    if (result == NVRTC_SUCCESS) return;
    throw Error(result == NVRTC_ERROR_COMPILATION ? ErrorKind::Internal : ErrorKind::Input,
                text("NVRTC did not compile ", function.name, ": ",
                     api_.nvrtcGetErrorString.call(result), '\n', log()));
  }

  std::string log() const {
    return fetch(api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog, true);
  }
  std::string ptx() const { return fetch(api_.nvrtcGetPTXSize, api_.nvrtcGetPTX, true); }
  std::string cubin() const { return fetch(api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN, false); }

private:
  template <class Size, class Get>
  std::string fetch(const Size& size_of, const Get& get, bool is_text) const {
    size_t size = 0;
    api_(size_of, program_.get(), &size);
    std::string bytes(size, '\0');
    api_(get, program_.get(), bytes.data());
    if (is_text) std::erase(bytes, '\0');
    return bytes;
  }

  const Nvrtc& api_;
  std::shared_ptr<std::remove_pointer_t<nvrtcProgram>> program_;
};

std::string compile_one(const Nvrtc& api, const Compiler& compiler, const Function& function,
                        Goal goal) {
  int major = 0;
  int minor = 0;
  api(api.nvrtcVersion, &major, &minor);
  std::vector<std::string> options{text("--gpu-architecture=", goal.name()),
                                   "--std=c++17",
                                   compiler.fast_math ? "--fmad=true" : "--fmad=false",
                                   "--modify-stack-limit=false",
                                   "--disable-warnings",
                                   "--ptxas-options=-v"};
  if (std::pair(major, minor) >= std::pair(12, 4)) options.emplace_back("--minimal");
  // With a driver at hand, a hit in its own cache would leave the log without the resources.
  if (std::pair(major, minor) >= std::pair(12, 9)) options.emplace_back("--no-cache");
  const std::string source = text("// NVRTC ", major, '.', minor, ' ', joined(options, " "), "\n\n",
                                  prelude_of({&function, 1}, false), function.text);

  const std::string stem = text(compiler.dump_folder, '/', function.name);
  const bool must_dump =
      !compiler.dump_folder.empty() &&
      (cache::read_file(stem + ".cu") != source || !cache::read_file(stem + ".txt"));
  std::optional<std::string> known = compiler.cache.find(source);
  if (known && !must_dump) return std::move(*known);

  const auto dump = [&](const char* extension, const std::string& contents) {
    if (!cache::write_file(stem + extension, contents))
      fail("cannot write '", stem, extension, "'");
  };
  if (must_dump) dump(".cu", source);
  // A second block on each multiprocessor works while the first waits for its tiles.
  if (function.has_tiles) options.emplace_back("--ptxas-options=--minnctapersm=2");
  std::optional<Compilation> compilation(std::in_place, api, function, source, options);
  // The assembler may spill a few registers to fit in more blocks. This tells it that one will do.
  if (!goal.is_ptx && compilation->log().find(" 0 bytes spill stores") == std::string::npos) {
    if (function.has_tiles) options.pop_back();
    options.emplace_back("--ptxas-options=--minnctapersm=1");
    compilation.emplace(api, function, source, options);
  }
  if (must_dump) {
    dump(".ptx", compilation->ptx());
    dump(".txt", text(function.threads, " threads a block, ", function.shared_bytes,
                      " bytes of dynamic shared memory\n", compilation->log()));
  }
  std::string code = goal.is_ptx ? compilation->ptx() : compilation->cubin();
  compiler.cache.store(source, code);
  return code;
}

}  // namespace

Binary Compiler::compile(const std::vector<Function>& functions, int architecture,
                         DriverVersion driver) const {
  if (functions.empty()) return {};
  const Nvrtc api{open_toolkit_library("NVRTC", "libnvrtc.so", driver)};
  const Goal goal = driver ? goal_for(api, architecture) : Goal{architecture, false};
  std::vector<std::string> codes(functions.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < functions.size(); i = next++) {
      codes[i] = compile_one(api, *this, functions[i], goal);
    }
  };
  std::vector<std::future<void>> helpers;
  size_t threads = std::min<size_t>(functions.size(), std::thread::hardware_concurrency());
  if (const double quota = fw_cpu_quota(); quota > 0)
    threads = std::min<size_t>(threads, std::ceil(quota));
  for (size_t i = 1; i < threads; ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return {goal.name(), std::move(codes)};
}

}  // namespace fusewright::cuda
