// The calls that ROCm 7 adds, all on a freed block, as in entry_points.hip. Older headers do not have them.
#include <array>
#include <fstream>
#include <iterator>
#include <vector>

#include "entry_points.h"
#include "kernels.h"

#if HIP_VERSION_MAJOR >= 7

SCENARIO(every_new_fill) {
  char* block = doomed_block();
  hipStream_t stream = new_stream(hipStreamDefault);
  if (!buggy) CHECK(hipMemset(block, 0, kBytes));
  const auto expect_rows = [&](size_t width, char last) {
    expect_byte(block + 3 * kPitch + width - 1, last);
    expect_byte(block + width, 0);
  };
  VIA(hipMemsetD2D8, block, kPitch, 1, 8, kRows), expect_rows(8, 1);
  VIA(hipMemsetD2D8Async, block, kPitch, 2, 9, kRows, stream), expect_rows(9, 2);
  VIA(hipMemsetD2D16, block, kPitch, 0x0403, 8, kRows), expect_rows(16, 4);
  VIA(hipMemsetD2D16Async, block, kPitch, 0x0605, 9, kRows, stream), expect_rows(18, 6);
  VIA(hipMemsetD2D32, block, kPitch, 0x0a090807, 8, kRows), expect_rows(32, 10);
  VIA(hipMemsetD2D32Async, block, kPitch, 0x0e0d0c0b, 9, kRows, stream), expect_rows(36, 14);
  expect_byte(block + kPitch + 33, 12);
}

// The width counts elements of four bytes, so the last row ends past the block.
SCENARIO(rows_of_words_past_end) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 3 * kPitch + 64));                      // @alloc
  TRY(hipMemsetD2D32(block, kPitch, 1, buggy ? 17 : 16, kRows));  // @use
}

// Correct: with one row, or no gaps, the width counts bytes.
SCENARIO(rows_of_words_in_bytes) {
  char* block = new_block(4 * kPitch);
  CHECK(hipMemset(block, 0, 4 * kPitch));
  CHECK(hipMemsetD2D32(block, kPitch, 0x01010101, kPitch, 3));
  CHECK(hipMemsetD2D32(block + 4 * kPitch - 8, kPitch, 0x02020202, 8, 1));
  EXPECT(byte_at(block + 3 * kPitch - 1) == 1 && byte_at(block + 3 * kPitch) == 0);
  EXPECT(byte_at(block + 4 * kPitch - 1) == 2);
}

SCENARIO(every_new_copy) {
  char* other = new_block(kMiB);
  CHECK(hipMemset(other, 2, kMiB));
  char* block = doomed_block();
  hipStream_t stream = new_stream(hipStreamDefault);

  hipMemcpy3DPeerParms between_peers{};
  between_peers.srcPtr = make_hipPitchedPtr(other, kPitch, 64, 2);
  between_peers.dstPtr = make_hipPitchedPtr(block, kPitch, 64, 2);
  between_peers.extent = make_hipExtent(64, 2, 2);
  VIA(hipMemcpy3DPeer, &between_peers);
  VIA(hipMemcpy3DPeerAsync, &between_peers, stream);
  expect_byte(block + 3 * kPitch + 63, 2);

  // In each batch, only the second copy names the freed block.
  size_t failed = 0;
  std::array<hipMemcpy3DBatchOp, 2> boxes{};
  for (hipMemcpy3DBatchOp& box : boxes) {
    box.src.type = box.dst.type = hipMemcpyOperandTypePointer;
    box.src.op.ptr = {other, 64, 2, {}};
    box.dst.op.ptr = {&box == boxes.data() ? other + kBytes : block + kBytes, 64, 2, {}};
    box.extent = make_hipExtent(64, 2, 2);
    box.srcAccessOrder = hipMemcpySrcAccessOrderStream;
  }
  VIA(hipMemcpy3DBatchAsync, boxes.size(), boxes.data(), &failed, 0, stream);
  expect_byte(block + kBytes + 255, 2);

  std::array<void*, 2> to = {other + kBytes, block};
  std::array<void*, 2> from = {other, other};
  std::array<size_t, 2> sizes = {64, 64};
  VIA(hipMemcpyBatchAsync, to.data(), from.data(), sizes.data(), 2, nullptr, nullptr, 0, &failed, stream);
  // HIP 7.2 turns attributes down, and later ones take them.
  std::array<hipMemcpyAttributes, 2> attributes{};
  attributes[1].flags = hipMemcpyFlagPreferOverlapWithCompute;
  std::array<size_t, 2> firsts = {0, 1};
  std::puts("hipMemcpyBatchAsync");
  static_cast<void>(hipMemcpyBatchAsync(to.data(), from.data(), sizes.data(), 2, attributes.data(), firsts.data(), 2,
                                        &failed, stream));
  CHECK(hipDeviceSynchronize());
}

SCENARIO(every_new_launch) {
  char* block = doomed_block();
  long offset = 0;
  char value = 1;
  std::array<void*, 3> arguments = {&block, &offset, &value};
  const auto ran = [&] { expect_byte(block, value++); };

  hipLibrary_t library = nullptr;
  hipKernel_t kernel = nullptr;
  // These two are called by name, since the headers declare each in two ways.
  CHECK(call_by_name("hipLibraryLoadFromFile", &library, CODE_OBJECT, nullptr, nullptr, 0U, nullptr, nullptr, 0U));
  CHECK(hipLibraryGetKernel(&kernel, library, "_Z4pokePclc"));
  VIA(hipLaunchKernel, kernel, dim3(1), dim3(1), arguments.data(), 0, nullptr), ran();
  CHECK(hipLibraryUnload(library));

  std::ifstream file(CODE_OBJECT, std::ios::binary);
  const std::vector<char> image(std::istreambuf_iterator<char>(file), {});
  unsigned count = 0;
  CHECK(call_by_name("hipLibraryLoadData", &library, image.data(), nullptr, nullptr, 0U, nullptr, nullptr, 0U));
  CHECK(hipLibraryGetKernelCount(&count, library));
  std::vector<hipKernel_t> kernels(count);
  CHECK(hipLibraryEnumerateKernels(kernels.data(), count, library));
  for (hipKernel_t one : kernels) {
    const char* name = nullptr;
    CHECK(hipKernelGetName(&name, one));
    if (std::string_view(name) == "_Z4pokePclc") kernel = one;
  }
  auto* function = reinterpret_cast<hipFunction_t>(kernel);
  VIA(hipModuleLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr), ran();

  const HIP_LAUNCH_CONFIG driver_config{1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, 0};
  VIA(hipDrvLaunchKernelEx, &driver_config, function, arguments.data(), nullptr), ran();
  const hipLaunchConfig_t config{dim3(1), dim3(1), 0, nullptr, nullptr, 0};
  VIA(hipLaunchKernelExC, &config, reinterpret_cast<const void*>(poke), arguments.data()), ran();
}

#endif
