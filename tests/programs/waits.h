// Finds out whether a call waits for a stream. It needs the simulated GPU.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "kernels.h"
#include "scenario.h"

/// Prints "returns" or "waits" behind the label. The stream is kept busy with a kernel that reads the block.
template <class Call>
void say_if_it_waits(const char* label, hipStream_t stream, const char* block, Call call) {
  hold_queues();
  touch<<<1, 1, 0, stream>>>(block);
  std::atomic<bool> returned = false;
  std::thread releaser([&] {
    for (int waited = 0; waited < 500 && !returned; ++waited) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::printf("%s%s\n", label, returned ? "returns" : "waits");
    release_queues();
  });
  CHECK(call());
  returned = true;
  releaser.join();
  CHECK(hipStreamSynchronize(stream));
}
