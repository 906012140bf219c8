// Each family of entry points that every runtime has.
#include <hip/hip_ext.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "entry_points.h"
#include "kernels.h"

__device__ char device_variable[1024];  // NOLINT(modernize-avoid-c-arrays)

namespace {

bool is_version_6() { return has_function("hipGetDevicePropertiesR0600"); }

/// HIP_MEMCPY3D has 32-bit counts in ROCm 5 and 64-bit counts after it.
template <class Count>
struct DriverCopy {
  struct End {
    Count x, y, z, level;
    int type;
    void *host, *device, *array;
    Count pitch, height;
  } from, to;
  Count width, height, depth;
};

template <class Count>
void driver_copies(void* to, void* from, int device_type, hipStream_t stream) {
  const DriverCopy<Count> copy{{0, 0, 0, 0, device_type, nullptr, from, nullptr, kPitch, 2},
                               {0, 0, 0, 0, device_type, nullptr, to, nullptr, kPitch, 2},
                               64,
                               2,
                               2};
  VIA_NAME("hipDrvMemcpy3D", &copy);
  VIA_NAME("hipDrvMemcpy3DAsync", &copy, stream);
}

}  // namespace

SCENARIO(every_fill) {
  char* block = doomed_block();
  hipStream_t stream = new_stream(hipStreamDefault);
  const hipPitchedPtr box = make_hipPitchedPtr(block, kPitch, 64, 2);
  const hipExtent extent = make_hipExtent(64, 2, 2);
  VIA(hipMemset, block, 1, kBytes + 3);
  expect_byte(block + kBytes + 2, 1);
  VIA(hipMemsetAsync, block + 1, 2, kBytes, stream);
  expect_byte(block + kBytes, 2);
  expect_byte(block, 1);
  VIA(hipMemsetD8, block, 3, 16);
  VIA(hipMemsetD8Async, block, 3, 16, stream);
  VIA(hipMemsetD16, block, 0x0504, 16);
  VIA(hipMemsetD16Async, block, 0x0504, 16, stream);
  expect_byte(block + 31, 5);
  VIA(hipMemsetD32, block, 0x09080706, 16);
  VIA(hipMemsetD32Async, block, 0x09080706, 16, stream);
  expect_byte(block + 62, 8);
  VIA(hipMemset2D, block, kPitch, 10, 64, kRows);
  VIA(hipMemset2DAsync, block, kPitch, 10, 64, kRows, stream);
  expect_byte(block + 3 * kPitch + 63, 10);
  expect_byte(block + 64, 2);
  VIA(hipMemset3D, box, 11, extent);
  VIA(hipMemset3DAsync, box, 11, extent, stream);
  expect_byte(block + kPitch, 11);
  VIA(hipStreamWriteValue32, stream, block, 12, 0);
  VIA(hipStreamWriteValue64, stream, block, 12, 0);
  expect_byte(block, 12);
  VIA_NAME("hipMemset_spt", block, 1, kBytes);
  VIA_NAME("hipMemsetAsync_spt", block, 1, kBytes, stream);
  VIA_NAME("hipMemset2D_spt", block, kPitch, 1, size_t{64}, kRows);
  VIA_NAME("hipMemset2DAsync_spt", block, kPitch, 1, size_t{64}, kRows, stream);
  VIA_NAME("hipMemset3D_spt", box, 1, extent);
  VIA_NAME("hipMemset3DAsync_spt", box, 1, extent, stream);
  CHECK(hipDeviceSynchronize());
}

SCENARIO(every_copy) {
  char* other = new_block(kMiB);
  CHECK(hipMemset(other, 2, kMiB));
  char* block = doomed_block();
  hipStream_t stream = new_stream(hipStreamDefault);
  std::vector<char> host(kMiB, 1);
  char* const ones = host.data();
  const void* variable = HIP_SYMBOL(device_variable);
  VIA(hipMemcpy, block, ones, kMiB, hipMemcpyHostToDevice);
  expect_byte(block + kMiB - 1, 1);
  VIA(hipMemcpyAsync, block + 1, other, kBytes + 1, hipMemcpyDeviceToDevice, stream);
  expect_byte(block + kBytes + 1, 2);
  expect_byte(block + kBytes + 2, 1);
  VIA(hipMemcpyWithStream, block, other, kBytes, hipMemcpyDefault, stream);
  VIA(hipMemcpyDtoD, block, other, kBytes);
  VIA(hipMemcpyDtoDAsync, block, other, kBytes, stream);
  VIA(hipMemcpyPeer, block, 0, other, 0, kBytes);
  VIA(hipMemcpyPeerAsync, block, 0, other, 0, kBytes, stream);
  VIA(hipMemcpyHtoD, block, ones, kBytes);
  VIA(hipMemcpyHtoDAsync, block, ones, kBytes, stream);
  VIA(hipMemcpyDtoH, ones, block, kBytes);
  VIA(hipMemcpyDtoHAsync, ones, block, kBytes, stream);
  VIA(hipMemcpy2D, block, kPitch, other, kPitch, 64, kRows, hipMemcpyDeviceToDevice);
  expect_byte(block + 3 * kPitch + 63, 2);
  expect_byte(block + 64, 1);
  VIA(hipMemcpy2DAsync, block, kPitch, ones, kPitch, 64, kRows, hipMemcpyHostToDevice, stream);
  expect_byte(block + 3 * kPitch + 63, 1);

  hipMemcpy3DParms box{};
  box.srcPtr = make_hipPitchedPtr(other, kPitch, 64, 2);
  box.dstPtr = make_hipPitchedPtr(block, kPitch, 64, 2);
  box.extent = make_hipExtent(64, 2, 2);
  box.kind = hipMemcpyDeviceToDevice;
  VIA(hipMemcpy3D, &box);
  VIA(hipMemcpy3DAsync, &box, stream);
  expect_byte(block + 3 * kPitch + 63, 2);

  const int device_type = is_version_6() ? 2 : 1;
  hip_Memcpy2D rows{};
  rows.srcMemoryType = rows.dstMemoryType = static_cast<hipMemoryType>(device_type);
  rows.srcDevice = block;
  rows.dstDevice = other;
  rows.srcPitch = rows.dstPitch = kPitch;
  rows.WidthInBytes = 64;
  rows.Height = kRows;
  VIA(hipMemcpyParam2D, &rows);
  VIA(hipMemcpyParam2DAsync, &rows, stream);
  VIA(hipDrvMemcpy2DUnaligned, &rows);
  is_version_6() ? driver_copies<size_t>(block, other, device_type, stream)
                 : driver_copies<unsigned>(block, other, device_type, stream);

  VIA(hipMemcpyToSymbol, variable, block, kBytes, 0, hipMemcpyDeviceToDevice);
  VIA(hipMemcpyToSymbolAsync, variable, block, kBytes, 0, hipMemcpyDeviceToDevice, stream);
  VIA(hipMemcpyFromSymbol, block, variable, kBytes, 0, hipMemcpyDeviceToDevice);
  VIA(hipMemcpyFromSymbolAsync, block + kBytes, variable, kBytes, 0, hipMemcpyDeviceToDevice, stream);
  expect_byte(block + kBytes + 64, 1);

  VIA_NAME("hipMemcpy_spt", block, other, kBytes, hipMemcpyDefault);
  VIA_NAME("hipMemcpyAsync_spt", block, other, kBytes, hipMemcpyDefault, stream);
  VIA_NAME("hipMemcpy2D_spt", block, kPitch, other, kPitch, size_t{64}, kRows, hipMemcpyDefault);
  VIA_NAME("hipMemcpy2DAsync_spt", block, kPitch, other, kPitch, size_t{64}, kRows, hipMemcpyDefault, stream);
  VIA_NAME("hipMemcpy3D_spt", &box);
  VIA_NAME("hipMemcpy3DAsync_spt", &box, stream);
  VIA_NAME("hipMemcpyToSymbol_spt", variable, block, kBytes, size_t{0}, hipMemcpyDeviceToDevice);
  VIA_NAME("hipMemcpyFromSymbolAsync_spt", block, variable, kBytes, size_t{0}, hipMemcpyDeviceToDevice, stream);
  CHECK(hipDeviceSynchronize());
}

SCENARIO(every_launch) {
  char* block = doomed_block();
  struct {
    char* pointer;
    long offset;
    char value;
  } packed{block, 0, 1};
  size_t size = sizeof packed;
  std::array<void*, 3> arguments = {&packed.pointer, &packed.offset, &packed.value};
  std::array<void*, 5> extra = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                                HIP_LAUNCH_PARAM_END};
  const void* stub = reinterpret_cast<const void*>(poke);
  hipStream_t stream = new_stream(hipStreamDefault);
  const auto ran = [&] { expect_byte(block, packed.value++); };

  VIA(hipLaunchKernel, stub, dim3(1), dim3(1), arguments.data(), 0, stream), ran();
  VIA(hipExtLaunchKernel, stub, dim3(1), dim3(1), arguments.data(), 0, stream, nullptr, nullptr, 0), ran();
  VIA_NAME("hipLaunchKernel_spt", stub, dim3(1), dim3(1), arguments.data(), size_t{0}, hipStream_t{}), ran();

  CHECK(hipConfigureCall(dim3(1), dim3(1), 0, stream));
  CHECK(hipSetupArgument(&packed, sizeof packed, 0));
  VIA(hipLaunchByPtr, stub), ran();

  hipLaunchParams launch{const_cast<void*>(stub), dim3(1), dim3(1), arguments.data(), 0, stream};
  VIA(hipExtLaunchMultiKernelMultiDevice, &launch, 1, 0), ran();

  hipModule_t module = nullptr;
  hipFunction_t function = nullptr;
  CHECK(hipModuleLoad(&module, CODE_OBJECT));
  CHECK(hipModuleGetFunction(&function, module, "_Z4pokePclc"));
  VIA(hipModuleLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr), ran();
  VIA(hipModuleLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra.data()), ran();
  VIA(hipExtModuleLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra.data(), nullptr, nullptr, 0),
      ran();
  VIA(hipHccModuleLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra.data(), nullptr, nullptr), ran();
  CHECK(hipModuleUnload(module));

  // Not every GPU has cooperative queues, so these may fail even when fixed.
  std::puts("hipLaunchCooperativeKernel");
  static_cast<void>(hipLaunchCooperativeKernel(stub, dim3(1), dim3(1), arguments.data(), 0, stream));
  std::puts("hipLaunchCooperativeKernelMultiDevice");
  static_cast<void>(hipLaunchCooperativeKernelMultiDevice(&launch, 1, 0));
  CHECK(hipDeviceSynchronize());
}

// Each block is filled one byte too far, so its finding shows that its allocator and its size were seen.
#define OVERRUN(function, bytes, free, ...)                           \
  do {                                                                \
    std::puts(#function);                                             \
    CHECK(function(__VA_ARGS__));                                     \
    TRY(hipMemsetAsync(block, 0, (bytes) + (buggy ? 1 : 0), stream)); \
    CHECK(free);                                                      \
  } while (false)

SCENARIO(every_allocator) {
  hipStream_t stream = new_stream();
  hipMemPool_t pool = nullptr;
  CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
  hipPitchedPtr box{};
  void*& block = box.ptr;
  size_t& pitch = box.pitch;
  OVERRUN(hipMalloc, 1000, hipFree(block), &block, 1000);
  OVERRUN(hipExtMallocWithFlags, 1000, hipFree(block), &block, 1000, hipDeviceMallocFinegrained);
  OVERRUN(hipHostMalloc, 1000, hipHostFree(block), &block, 1000, hipHostMallocDefault);
  OVERRUN(hipHostAlloc, 1000, hipFreeHost(block), &block, 1000, hipHostMallocDefault);
  OVERRUN(hipMallocHost, 1000, hipFreeHost(block), &block, 1000);
  OVERRUN(hipMemAllocHost, 1000, hipFreeHost(block), &block, 1000);
  OVERRUN(hipMallocManaged, 1000, hipFree(block), &block, 1000, hipMemAttachGlobal);
  OVERRUN(hipMallocPitch, pitch * 3, hipFree(block), &block, &pitch, 100, 3);
  OVERRUN(hipMemAllocPitch, pitch * 3, hipFree(block), &block, &pitch, 100, 3, 4);
  OVERRUN(hipMalloc3D, pitch * 6, hipFree(block), &box, make_hipExtent(100, 3, 2));
  OVERRUN(hipMallocAsync, 1000, hipFreeAsync(block, stream), &block, 1000, stream);
  OVERRUN(hipMallocFromPoolAsync, 1000, hipFreeAsync(block, stream), &block, 1000, pool, stream);
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(use_after_ipc_close) {
  std::array<int, 2> channel{};
  EXPECT(pipe(channel.data()) == 0);
  hipIpcMemHandle_t handle{};
  const pid_t importer = fork();
  if (importer == 0) {
    EXPECT(read(channel[0], &handle, sizeof handle) == sizeof handle);
    void* block = nullptr;
    const unsigned lazy_peer_access = is_version_6() ? 1 : 0;
    CHECK(hipIpcOpenMemHandle(&block, handle, lazy_peer_access));  // @alloc
    EXPECT(byte_at(static_cast<char*>(block) + kMiB - 1) == 7);
    if (buggy) CHECK(hipIpcCloseMemHandle(block));  // @free
    TRY(hipMemset(block, 0, 16));                   // @use
    return;
  }
  char* block = new_block(kMiB);
  CHECK(hipMemset(block, 7, kMiB));
  CHECK(hipDeviceSynchronize());
  CHECK(hipIpcGetMemHandle(&handle, block));
  EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
  int status = -1;
  EXPECT(waitpid(importer, &status, 0) == importer && status == 0);
  exit_after_sharing();
}

// The second import gets the first one's address, once that is free.
SCENARIO(pool_pointer_imported_twice) {
  std::array<int, 2> channel{};
  EXPECT(pipe(channel.data()) == 0);
  hipMemPoolPtrExportData shared{};
  const pid_t importer = fork();
  hipMemPool_t pool = nullptr;
  CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
  if (importer == 0) {
    EXPECT(read(channel[0], &shared, sizeof shared) == sizeof shared);
    void* block = nullptr;
    for (int round = 0; round < 4; ++round) {
      CHECK(hipMemPoolImportPointer(&block, pool, &shared));  // @alloc
      CHECK(hipMemset(block, 0, 16));
      CHECK(hipFree(block));  // @free
      CHECK(hipMemPoolTrimTo(pool, 0));
    }
    if (buggy) TRY(hipMemset(block, 0, 16));  // @use
    return;
  }
  void* block = nullptr;
  CHECK(hipMallocFromPoolAsync(&block, kMiB, pool, new_stream()));
  CHECK(hipDeviceSynchronize());
  CHECK(hipMemPoolExportPointer(&shared, block));
  EXPECT(write(channel[1], &shared, sizeof shared) == sizeof shared);
  int status = -1;
  EXPECT(waitpid(importer, &status, 0) == importer && status == 0);
  exit_after_sharing();
}
