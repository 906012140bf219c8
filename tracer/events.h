// What a program did, in terms that know no vendor's API. docs/trace-format.md describes each event.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tracer/values.h"

namespace hipsentry {

enum class MemoryKind : uint8_t {
  kDevice,
  kHost,
  kManaged,
  kPool,        ///< Stream-ordered.
  kRegistered,  ///< The program's own memory, pinned.
  kImported,    ///< Another process's or another API's.
  kGlobal,      ///< A variable or an external buffer, whose end of life no call shows.
  kGraph,       ///< Belongs to a graph, which makes and frees it at every launch.
  kMapping,
  kTensor,  ///< A piece of a block, handed out by the program's own allocator.
};
constexpr auto enum_names(MemoryKind /*kind*/) {
  return names("device", "host", "managed", "pool", "registered", "imported", "global", "graph", "mapping", "tensor");
}

/// Why a call failed, as far as the checks care.
enum class Cause : uint8_t {
  kOther,
  kInvalidValue,
  kOutOfMemory,
  kBreaksCapture,
  kCaptureBroken,
  kRefused,
  kGpuFailed,     ///< Earlier work failed on the GPU. The error is sticky: every later call returns it too.
  kLaunchFailed,  ///< The same, or a launch was turned down. HIP has one error for both.
};
constexpr auto enum_names(Cause /*cause*/) {
  return names("other", "invalid-value", "out-of-memory", "breaks-capture", "capture-broken", "refused", "gpu-failed",
               "launch-failed");
}

struct Error {
  int32_t code = 0;
  Name name;
  Cause cause = Cause::kOther;
  HIPSENTRY_FIELDS(code, name, cause)
};

/// Memory that a fill or a copy reads or writes.
struct Operand {
  Address address;
  uint64_t size = 0;
  bool maybe_host = false;  ///< The call would also accept ordinary host memory here.
  bool strided = false;     ///< Rows with gaps between them; `size` runs from the first byte to the last.

  Range range() const { return {address, size}; }
  HIPSENTRY_FIELDS(address, size, maybe_host, strided)
};

/// How sure it is that a word among a kernel's arguments is a pointer that the kernel may follow.
enum class Passing : uint8_t { kPointer, kPacked, kWord };
constexpr auto enum_names(Passing /*passing*/) { return names("pointer", "packed", "word"); }

struct Argument {
  uint32_t index = 0;
  Address address;
  std::optional<Passing> in;  ///< Absent for a declared pointer.

  Passing passing() const { return in.value_or(Passing::kPointer); }
  HIPSENTRY_FIELDS(index, address, in)
};

using Dimensions = std::array<uint32_t, 3>;

// --- Calls in general

/// A call that may block has begun, and has nothing to say until it returns.
struct Enter {
  HIPSENTRY_LINE("enter")
};

/// Ends the blocking call `call`, or reports that it failed. `call` is 0 if the call left no earlier event.
struct Return {
  uint64_t call = 0;
  std::optional<Error> error;
  HIPSENTRY_LINE("return", call, error)
};

// --- Blocks

struct Capacity {
  uint64_t free = 0;
  uint64_t total = 0;
  uint64_t physical = 0;  ///< The process's physical allocations for virtual memory, with those of the runtime itself.
  HIPSENTRY_FIELDS(free, total, physical)
};

struct Alloc {
  Address address;
  uint64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  std::optional<Handle> stream;
  bool redirected = false;
  std::optional<Error> error;
  std::optional<Capacity> capacity;  ///< What the runtime said after running out of memory.
  std::string advice;
  HIPSENTRY_LINE("alloc", address, size, kind, stream, redirected, error, capacity, advice)
};

struct Free {
  Address address;
  std::optional<Handle> stream;
  bool unregister = false;
  bool pools_skip_wait = false;  ///< Even without a stream, the free of a pool's block waits for nothing.
  HIPSENTRY_LINE("free", address, stream, unregister, pools_skip_wait)
};

/// Who has a freed block's memory or addresses now.
enum class Keeper : uint8_t {
  kNobody,
  kRuntime,
  kQuarantine,
  kAddressHold,
  kMemoryHold,  ///< The shim has left the block allocated.
  kPoolHeap,    ///< The addresses belong to the heap that its pool cuts blocks from.
};
constexpr auto enum_names(Keeper /*keeper*/) {
  return names("nobody", "runtime", "quarantine", "address-hold", "memory-hold", "pool-heap");
}

struct Keep {
  Address address;
  Keeper keeper = Keeper::kNobody;
  HIPSENTRY_LINE("keep", address, keeper)
};

/// The block at `address` is offered to another process.
struct Share {
  Address address;
  HIPSENTRY_LINE("share", address)
};

struct RedzoneWritten {
  Address block;
  Address address;
  HIPSENTRY_LINE("redzone_written", block, address)
};

struct TensorAlloc {
  Address address;
  uint64_t size = 0;
  HIPSENTRY_LINE("tensor_alloc", address, size)
};

struct TensorFree {
  Address address;
  HIPSENTRY_LINE("tensor_free", address)
};

// --- Work on a stream

struct Fill {
  Operand dst;
  uint32_t value = 0;
  Handle stream{};
  bool async = false;
  HIPSENTRY_LINE("fill", dst, value, stream, async)
};

/// A side that is an array or a symbol has no operand.
struct Copy {
  std::optional<Operand> dst;
  std::optional<Operand> src;
  Handle stream{};
  bool async = false;
  HIPSENTRY_LINE("copy", dst, src, stream, async)
};

struct Launch {
  KernelId kernel{};
  Handle stream{};
  Dimensions grid{};
  Dimensions block{};
  std::vector<Argument> args;
  bool opaque = false;  ///< The kernel's argument layout is not known.
  HIPSENTRY_LINE("launch", kernel, stream, grid, block, args, opaque)
};

struct Callback {
  Handle stream{};
  HIPSENTRY_LINE("callback", stream)
};

struct CallbackRun {
  uint64_t call = 0;
  HIPSENTRY_LINE("callback_run", call)
};

// --- Streams, events and devices

struct StreamCreate {
  Handle stream{};
  bool nonblocking = false;
  HIPSENTRY_LINE("stream_create", stream, nonblocking)
};

struct StreamDestroy {
  Handle stream{};
  HIPSENTRY_LINE("stream_destroy", stream)
};

struct EventRecord {
  Handle handle{};
  Handle stream{};
  HIPSENTRY_LINE("event_record", handle, stream)
};

struct EventDestroy {
  Handle handle{};
  HIPSENTRY_LINE("event_destroy", handle)
};

/// Without a handle, the stream waits for something that cannot be followed, such as a value in memory.
struct StreamWait {
  Handle stream{};
  std::optional<Handle> handle;
  HIPSENTRY_LINE("stream_wait", stream, handle)
};

enum class Scope : uint8_t { kDevice, kStream, kEvent };
constexpr auto enum_names(Scope /*scope*/) { return names("device", "stream", "event"); }

struct Sync {
  Scope scope = Scope::kDevice;
  Handle handle{};
  bool polled = false;  ///< A query that found the work done.
  HIPSENTRY_LINE("sync", scope, handle, polled)
};

struct DeviceReset {
  HIPSENTRY_LINE("device_reset")
};

/// Without an owner, `accessor` may use stream-ordered pools.
struct PeerAccess {
  int32_t accessor = 0;
  std::optional<int32_t> owner;
  bool enabled = false;
  HIPSENTRY_LINE("peer_access", accessor, owner, enabled)
};

// --- Virtual memory

struct VmmReserve {
  Address address;
  uint64_t size = 0;
  std::optional<Error> error;
  HIPSENTRY_LINE("vmm_reserve", address, size, error)
};

struct VmmFree {
  Address address;
  uint64_t size = 0;
  HIPSENTRY_LINE("vmm_free", address, size)
};

/// An imported handle has size 0, which means unknown.
struct VmmCreate {
  Handle handle{};
  uint64_t size = 0;
  int32_t owner = 0;
  std::optional<Error> error;
  std::optional<Capacity> capacity;
  std::string advice;
  HIPSENTRY_LINE("vmm_create", handle, size, owner, error, capacity, advice)
};

struct VmmRetain {
  Handle handle{};
  Address address;
  HIPSENTRY_LINE("vmm_retain", handle, address)
};

struct VmmRelease {
  Handle handle{};
  HIPSENTRY_LINE("vmm_release", handle)
};

struct VmmExport {
  Handle handle{};
  HIPSENTRY_LINE("vmm_export", handle)
};

struct VmmMap {
  Address address;
  uint64_t size = 0;
  Handle handle{};
  HIPSENTRY_LINE("vmm_map", address, size, handle)
};

struct VmmUnmap {
  Address address;
  uint64_t size = 0;
  HIPSENTRY_LINE("vmm_unmap", address, size)
};

/// Device -1 is the host.
struct Grant {
  int32_t device = 0;
  bool read = false;
  bool write = false;
  HIPSENTRY_FIELDS(device, read, write)
};

struct VmmAccess {
  Address address;
  uint64_t size = 0;
  std::vector<Grant> grants;
  HIPSENTRY_LINE("vmm_access", address, size, grants)
};

// --- Graphs. An executable graph is a graph with a handle of its own.

struct CaptureBegin {
  Handle stream{};
  HIPSENTRY_LINE("capture_begin", stream)
};

/// `graph` is absent if the capture failed.
struct CaptureEnd {
  Handle stream{};
  std::optional<Handle> graph;
  HIPSENTRY_LINE("capture_end", stream, graph)
};

/// The memory that one node of a graph uses.
struct NodeWork {
  KernelId kernel{};
  std::vector<Argument> args;
  std::optional<Operand> dst;
  std::optional<Operand> src;
  HIPSENTRY_FIELDS(kernel, args, dst, src)
};

/// Adds a node, or sets its parameters. The calls that edit a graph's node do not name the graph.
struct GraphNode {
  std::optional<Handle> graph;
  Handle node{};
  bool added = false;
  NodeWork work;
  std::optional<Handle> child;
  HIPSENTRY_LINE("graph_node", graph, node, added, work, child)
};

struct GraphNodeEnable {
  Handle graph{};
  Handle node{};
  bool enabled = false;
  HIPSENTRY_LINE("graph_node_enable", graph, node, enabled)
};

/// An instantiation, an update or a clone. Only the first keeps the nodes' handles.
struct GraphCopy {
  Handle from{};
  Handle to{};
  bool executable = false;
  bool same_nodes = false;
  HIPSENTRY_LINE("graph_copy", from, to, executable, same_nodes)
};

struct GraphDestroy {
  Handle graph{};
  HIPSENTRY_LINE("graph_destroy", graph)
};

struct GraphLaunch {
  Handle graph{};
  Handle stream{};
  HIPSENTRY_LINE("graph_launch", graph, stream)
};

// --- Below the runtime

struct DriverAlloc {
  Address address;
  uint64_t size = 0;
  bool host = false;
  HIPSENTRY_LINE("driver_alloc", address, size, host)
};

struct DriverFree {
  Address address;
  HIPSENTRY_LINE("driver_free", address)
};

/// The driver has given up a range of virtual addresses, which may have been a pool's heap.
struct DriverUnreserve {
  Address address;
  uint64_t size = 0;
  HIPSENTRY_LINE("driver_unreserve", address, size)
};

/// What stops a GPU's work, other than a page fault.
enum class FaultCause : uint8_t { kApertureViolation, kTrap, kIllegalInstruction, kQueueError, kReset, kEccError };
constexpr auto enum_names(FaultCause /*cause*/) {
  return names("aperture-violation", "trap", "illegal-instruction", "queue-error", "reset", "ecc-error");
}

struct Fault {
  Address address;
  std::string reason;
  bool read_only = false;  ///< The access was a write. The page need not have been there.
  std::vector<std::string> details;
  bool no_address = false;
  bool addendum = false;  ///< Another report of the fault before it.
  std::optional<FaultCause> cause;
  HIPSENTRY_LINE("fault", address, reason, read_only, details, no_address, addendum, cause)
};

// --- The process

struct RuntimeLoaded {
  std::string path;
  HIPSENTRY_LINE("runtime", path)
};

struct DeviceFound {
  std::string name;
  uint64_t capacity = 0;
  bool apu = false;
  bool redirect = false;
  std::string reason;  ///< Why allocations are redirected, or why not.
  uint64_t chunk = 0;  ///< Smaller blocks share chunks of this size, and larger ones are rounded up to it. 0 if not.
  HIPSENTRY_LINE("device", name, capacity, apu, redirect, reason, chunk)
};

/// Something that the shim did or could not do, for the report.
struct Notice {
  std::string text;
  HIPSENTRY_LINE("notice", text)
};

/// Opens a labelled range on the thread or, without a text, closes the innermost one.
struct Label {
  std::optional<std::string> text;
  HIPSENTRY_LINE("label", text)
};

/// The record names the thread, the function and the stack of the call that is blocked.
struct Hang {
  int64_t duration = 0;
  HIPSENTRY_LINE("hang", duration)
};

struct Exit {
  int32_t status = 0;
  bool abrupt = false;  ///< No exit handlers or destructors ran.
  HIPSENTRY_LINE("exit", status, abrupt)
};

using Event = std::variant<Enter, Return, Alloc, Free, Keep, Share, RedzoneWritten, TensorAlloc, TensorFree, Fill, Copy,
                           Launch, Callback, CallbackRun, StreamCreate, StreamDestroy, EventRecord, EventDestroy,
                           StreamWait, Sync, DeviceReset, PeerAccess, VmmReserve, VmmFree, VmmCreate, VmmRetain,
                           VmmRelease, VmmExport, VmmMap, VmmUnmap, VmmAccess, CaptureBegin, CaptureEnd, GraphNode,
                           GraphNodeEnable, GraphCopy, GraphDestroy, GraphLaunch, DriverAlloc, DriverFree,
                           DriverUnreserve, Fault, RuntimeLoaded, DeviceFound, Notice, Label, Hang, Exit>;

/// The thread that made a call, with its current device and the runtime that the call went to.
struct Caller {
  uint32_t tid = 0;
  int32_t device = 0;
  uint32_t runtime = 0;
  HIPSENTRY_FIELDS(tid, device, runtime)
};

struct Record {
  Site site;
  Caller caller;
  Event event;
};

template <class T, class... Choices>
constexpr bool kIsAnyOf = (std::is_same_v<T, Choices> || ...);

/// The events that make up nearly all of a training run. They reach the writer and the checker as their own types,
/// which spares each step a look into the variant.
template <class E>
concept Frequent = kIsAnyOf<E, TensorAlloc, TensorFree, Launch, Fill>;

/// Whether a Return follows this event even when the call succeeds.
template <class E>
bool awaits_return(const E& event) {
  if constexpr (std::is_same_v<E, Event>)
    return std::visit([](const auto& body) { return awaits_return(body); }, event);
  if constexpr (std::is_same_v<E, Fill>) return !event.async;
  if constexpr (std::is_same_v<E, Sync>) return !event.polled;
  return kIsAnyOf<E, Enter, Free, Copy, StreamDestroy, DeviceReset, VmmFree, VmmRelease, VmmMap, VmmUnmap, VmmAccess>;
}

inline std::string_view tag_of(const Event& event) {
  return std::visit([](const auto& body) { return body.kTag; }, event);
}

}  // namespace hipsentry
