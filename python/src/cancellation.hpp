// Stopping a run between two of its steps, for RunOptions.terminate or for Ctrl-C.
#pragma once

#include <chrono>
#include <fusewright/device.hpp>

#include "interpreter.hpp"

namespace fusewright::python {

class Cancellation {
public:
  // With the GIL. `run_options` are ours, ONNX Runtime's or None.
  explicit Cancellation(nb::handle run_options)
      : run_options_(run_options), is_wanted_(is_terminated()) {}

  // Runs without the GIL. If a signal's handler raised an exception, this throws that one.
  void run(const Session& session, const Tensors& inputs, Tensors& outputs) {
    try {
      run_until(session, inputs, outputs, [this] { return is_wanted(); });
    } catch (const Error&) {
      detail::check(std::exchange(raised_, nullptr));
      throw;
    }
  }

  // Likewise, on a stream.
  void run(const Session& session, const Device& device, fw_stream stream,
           const RunOperands& inputs, RunOperands& outputs) {
    const auto ask = [](void* self) { return static_cast<Cancellation*>(self)->is_wanted(); };
    fw_error* error =
        fw_session_run_on(session.handle(), device.handle(), stream, detail::c_operands(inputs),
                          inputs.size(), detail::c_operands(outputs), outputs.size(), ask, this);
    if (raised_ != nullptr) fw_error_free(std::exchange(error, std::exchange(raised_, nullptr)));
    detail::check(error);
  }

private:
  using Clock = std::chrono::steady_clock;
  // Asking Python means waiting for the GIL, which a busy thread keeps for 5 ms.
  static constexpr std::chrono::milliseconds kInterval{50};

  bool is_terminated() const {
    return !run_options_.is_none() && nb::bool_(nb::getattr(run_options_, "terminate", nb::none()));
  }

  bool is_wanted() noexcept {
    if (is_wanted_ || Clock::now() < next_question_) return is_wanted_;
    raised_ = call_python([this] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      is_wanted_ = is_terminated();
    });
    is_wanted_ |= raised_ != nullptr;
    next_question_ = Clock::now() + kInterval;
    return is_wanted_;
  }

  nb::handle run_options_;
  bool is_wanted_;
  Clock::time_point next_question_ = Clock::now() + kInterval;
  fw_error* raised_ = nullptr;
};

}  // namespace fusewright::python
