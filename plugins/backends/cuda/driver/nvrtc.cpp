#include "driver/nvrtc.hpp"

#include <nvrtc.h>

#include <atomic>
#include <future>

#include "print/code.hpp"

namespace fusewright::cuda {
namespace {

struct Nvrtc {
  Library library{"NVRTC", toolkit_names("libnvrtc.so")};
  FW_IMPORT(nvrtcVersion);
  FW_IMPORT(nvrtcGetErrorString);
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

const Nvrtc& nvrtc() {
  static const Nvrtc loaded;
  return loaded;
}

class Compilation {
public:
  Compilation(const Function& function, const std::string& source,
              const std::vector<std::string>& options) {
    nvrtcProgram program = nullptr;
    api_(api_.nvrtcCreateProgram, &program, source.c_str(), (function.name + ".cu").c_str(), 0,
         nullptr, nullptr);
    program_.reset(program, [](nvrtcProgram done) { nvrtc().nvrtcDestroyProgram.call(&done); });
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

  const Nvrtc& api_ = nvrtc();
  std::shared_ptr<std::remove_pointer_t<nvrtcProgram>> program_;
};

std::string compile_one(const Compiler& compiler, const Function& function, int architecture) {
  int major = 0;
  int minor = 0;
  nvrtc()(nvrtc().nvrtcVersion, &major, &minor);
  std::vector<std::string> options{text("--gpu-architecture=sm_", architecture),
                                   "--std=c++17",
                                   compiler.fast_math ? "--fmad=true" : "--fmad=false",
                                   "--modify-stack-limit=false",
                                   "--disable-warnings",
                                   "--ptxas-options=-v"};
  if (std::pair(major, minor) >= std::pair(12, 4)) options.emplace_back("--minimal");
  // With a driver at hand, a hit in its own cache would leave the log without the resources.
  if (std::pair(major, minor) >= std::pair(12, 9)) options.emplace_back("--no-cache");
  const std::string source = text("// NVRTC ", major, '.', minor, ' ', joined(options, " "), "\n\n",
                                  device_prelude(), function.text);

  const std::string stem = text(compiler.dump_folder, '/', function.name);
  const bool must_dump = !compiler.dump_folder.empty() &&
                         (read_file(stem + ".cu") != source || !read_file(stem + ".txt"));
  std::optional<std::string> known = compiler.cache.find(source);
  if (known && !must_dump) return std::move(*known);

  const auto dump = [&](const char* extension, const std::string& contents) {
    if (!write_file(stem + extension, contents)) fail("cannot write '", stem, extension, "'");
  };
  if (must_dump) dump(".cu", source);
  std::optional<Compilation> compilation(std::in_place, function, source, options);
  // The assembler may spill a few registers to fit in more blocks. This tells it that one will do.
  if (compilation->log().find(" 0 bytes spill stores") == std::string::npos) {
    options.emplace_back("--ptxas-options=--minnctapersm=1");
    compilation.emplace(function, source, options);
  }
  if (must_dump) {
    dump(".ptx", compilation->ptx());
    dump(".txt", text(function.threads, " threads a block, ", function.shared_bytes,
                      " bytes of dynamic shared memory\n", compilation->log()));
  }
  std::string cubin = compilation->cubin();
  compiler.cache.store(source, cubin);
  return cubin;
}

}  // namespace

std::vector<std::string> toolkit_names(const std::string& library) {
  return {library + ".13", library + ".12", text(FUSEWRIGHT_CUDA_LIBRARY_DIR, '/', library)};
}

std::vector<std::string> Compiler::compile(const std::vector<Function>& functions,
                                           int architecture) const {
  std::vector<std::string> cubins(functions.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < functions.size(); i = next++) {
      cubins[i] = compile_one(*this, functions[i], architecture);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min<size_t>(functions.size(), std::thread::hardware_concurrency());
       ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return cubins;
}

}  // namespace fusewright::cuda
