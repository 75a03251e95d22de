#include "child_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <fusewright/types.hpp>
#include <system_error>

namespace fusewright::expander {
namespace {

constexpr size_t kMostOutputBytes = size_t{64} << 20;
constexpr size_t kQuotedErrorBytes = 500;
constexpr int kPollMilliseconds = 5;

[[noreturn]] void fail_to(const char* action, int code = errno) {
  fail("cannot ", action, ": ", std::generic_category().message(code));
}

class Descriptor {
public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(-1); }

  void reset(int number) {
    if (number_ >= 0) close(number_);
    number_ = number;
  }
  int get() const { return number_; }

private:
  int number_ = -1;
};

// One of the child's output streams.
struct Capture {
  Capture() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to("make a pipe");
    reader.reset(ends[0]);
    writer.reset(ends[1]);
  }

  void read_some() {
    std::array<char, 1 << 16> buffer{};
    const ssize_t count = read(reader.get(), buffer.data(), buffer.size());
    if (count > 0) bytes.append(buffer.data(), static_cast<size_t>(count));
    if (count == 0 || (count < 0 && errno != EINTR)) reader.reset(-1);
    if (bytes.size() > kMostOutputBytes) fail("it printed over ", kMostOutputBytes >> 20, " MiB");
  }

  Descriptor reader;
  Descriptor writer;
  std::string bytes;
};

// It leads a process group of its own, so that whatever it starts ends with it.
class Child {
public:
  Child(std::string executable, const std::array<int, 3>& streams) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int target = 0; target < 3; ++target)
      posix_spawn_file_actions_adddup2(&actions, streams[target], target);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const std::array<char*, 2> arguments = {executable.data(), nullptr};
    const int code =
        posix_spawn(&id_, executable.c_str(), &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0) fail_to("start it", code);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id_ == 0) return;
    kill(-id_, SIGKILL);
    kill(id_, SIGKILL);  // It may have left its group.
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

  // `si_pid` is 0 while it runs. It is not reaped here, so its id stays ours until the destructor.
  siginfo_t status() {
    siginfo_t info{};
    if (waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOHANG | WNOWAIT) == 0) return info;
    id_ = 0;
    fail_to("wait for it");
  }

private:
  pid_t id_ = 0;
};

std::string last_words(const std::string& errors) {
  const size_t end = errors.find_last_not_of(" \r\n") + 1;
  const size_t start = end > kQuotedErrorBytes ? end - kQuotedErrorBytes : 0;
  return end == 0 ? "" : ": " + errors.substr(start, end - start);
}

}  // namespace

std::string run_child(const std::string& executable, const std::string& input, double seconds) {
  // A file in memory, unlike a pipe, neither blocks nor raises a signal if the child does not read.
  Descriptor request;
  request.reset(memfd_create("request", MFD_CLOEXEC));
  if (request.get() < 0 ||
      pwrite(request.get(), input.data(), input.size(), 0) != std::ssize(input))
    fail_to("write the request");

  Capture output;
  Capture errors;
  Child child(executable, {request.get(), output.writer.get(), errors.writer.get()});
  output.writer.reset(-1);
  errors.writer.reset(-1);

  const auto start = std::chrono::steady_clock::now();
  siginfo_t status{};
  for (bool more = true; more;) {
    if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() > seconds)
      fail("it gave no reply within ", seconds, " s");
    status = child.status();
    const bool running = status.si_pid == 0;
    std::array<pollfd, 2> streams = {
        {{output.reader.get(), POLLIN, 0}, {errors.reader.get(), POLLIN, 0}}};
    more = poll(streams.data(), streams.size(), running ? kPollMilliseconds : 0) != 0 || running;
    if (streams[0].revents != 0) output.read_some();
    if (streams[1].revents != 0) errors.read_some();
  }
  if (status.si_code != CLD_EXITED)
    fail("it was ended by signal ", status.si_status, last_words(errors.bytes));
  if (status.si_status != 0)
    fail("it exited with status ", status.si_status, last_words(errors.bytes));
  return std::move(output.bytes);
}

}  // namespace fusewright::expander
