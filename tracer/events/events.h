// What a program did, in terms that know no vendor's API. docs/trace-format.md describes each event.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tracer/base/values.h"
#include "tracer/system/machine_facts.h"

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
  HIPSENTRY_FIELDS(("code", code), ("name", name), ("cause", cause))
};

/// Memory that a fill or a copy reads or writes.
struct Operand {
  Address address;
  uint64_t size = 0;
  bool maybe_host = false;  ///< The call would also accept ordinary host memory here.
  bool strided = false;     ///< Rows with gaps between them; `size` runs from the first byte to the last.

  Range range() const { return {address, size}; }
  HIPSENTRY_FIELDS(("address", address), ("size", size), ("maybe_host", maybe_host), ("strided", strided))
};

/// How sure it is that a word among a kernel's arguments is a pointer that the kernel may follow.
enum class Passing : uint8_t { kPointer, kPacked, kWord };
constexpr auto enum_names(Passing /*passing*/) { return names("pointer", "packed", "word"); }

/// What work does to the memory that it names.
enum class Effect : uint8_t { kUnknown, kRead, kWrite };
constexpr auto enum_names(Effect /*effect*/) { return names("unknown", "read", "write"); }

/// Where a word lies in a struct. That is the evidence for whether it is a member, or padding with an old value in it.
struct Member {
  uint16_t offset = 0;
  uint16_t struct_size = 0;
  bool counted = false;  ///< The word after it looks like a number of elements.

  bool is_near_end() const { return struct_size - offset <= 64; }
  HIPSENTRY_FIELDS(("offset", offset), ("of", struct_size), ("counted", counted))
};

struct Argument {
  uint32_t index = 0;
  Address address;
  std::optional<Passing> in;     ///< Absent for a declared pointer.
  std::optional<Effect> effect;  ///< From the code object, if that says.
  std::optional<Member> member;  ///< For a word that is not deep inside a large struct.

  Passing passing() const { return in.value_or(Passing::kPointer); }
  HIPSENTRY_FIELDS(("index", index), ("address", address), ("in", in), ("effect", effect), ("member", member))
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
  HIPSENTRY_LINE("return", ("call", call), ("error", error))
};

// --- Blocks

struct Capacity {
  uint64_t free = 0;
  uint64_t total = 0;
  uint64_t physical = 0;  ///< The process's physical allocations for virtual memory, with those of the runtime itself.
  HIPSENTRY_FIELDS(("free", free), ("total", total), ("physical", physical))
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
  std::optional<int32_t> owner;  ///< The device of the pool that the call names, which need not be the stream's.
  bool guarded = false;
  bool for_tensors = false;  ///< The shim's own block, in which it puts one guarded tensor after another.
  HIPSENTRY_LINE("alloc", ("address", address), ("size", size), ("kind", kind), ("stream", stream),
                 ("redirected", redirected), ("error", error), ("capacity", capacity), ("advice", advice),
                 ("owner", owner), ("guarded", guarded), ("for_tensors", for_tensors))
};

struct Free {
  Address address;
  std::optional<Handle> stream;
  bool unregister = false;
  bool pools_skip_wait = false;  ///< Even without a stream, the free of a pool's block waits for nothing.
  HIPSENTRY_LINE("free", ("address", address), ("stream", stream), ("unregister", unregister),
                 ("pools_skip_wait", pools_skip_wait))
};

/// Who has a freed block's memory or addresses now.
enum class HeldBy : uint8_t {
  kNobody,
  kRuntime,
  kQuarantine,
  kAddressHold,
  kMemoryHold,  ///< The shim has left the block allocated.
  kPoolHeap,    ///< The addresses belong to the heap that its pool cuts blocks from.
};
constexpr auto enum_names(HeldBy /*held_by*/) {
  return names("nobody", "runtime", "quarantine", "address-hold", "memory-hold", "pool-heap");
}

struct HolderChange {
  Address address;
  HeldBy held_by = HeldBy::kNobody;
  HIPSENTRY_LINE("keep", ("address", address), ("keeper", held_by))
};

/// The block at `address` is offered to another process.
struct Share {
  Address address;
  HIPSENTRY_LINE("share", ("address", address))
};

struct RedzoneWritten {
  Address block;
  Address address;
  std::optional<uint64_t> made;  ///< The call that made the block or tensor, whose address may be another's by now.
  HIPSENTRY_LINE("redzone_written", ("block", block), ("address", address), ("made", made))
};

struct TensorAlloc {
  Address address;
  uint64_t size = 0;
  bool guarded = false;
  HIPSENTRY_LINE("tensor_alloc", ("address", address), ("size", size), ("guarded", guarded))
};

struct TensorFree {
  Address address;
  HIPSENTRY_LINE("tensor_free", ("address", address))
};

// --- Work on a stream

struct Fill {
  Operand dst;
  uint32_t value = 0;
  Handle stream{};
  bool async = false;
  HIPSENTRY_LINE("fill", ("dst", dst), ("value", value), ("stream", stream), ("async", async))
};

/// A side that is an array or a symbol has no operand.
struct Copy {
  std::optional<Operand> dst;
  std::optional<Operand> src;
  Handle stream{};
  bool async = false;
  HIPSENTRY_LINE("copy", ("dst", dst), ("src", src), ("stream", stream), ("async", async))
};

struct Launch {
  KernelId kernel{};
  Handle stream{};
  Dimensions grid{};
  Dimensions block{};
  std::vector<Argument> args;
  bool opaque = false;  ///< The kernel's argument layout is not known.
  HIPSENTRY_LINE("launch", ("kernel", kernel), ("stream", stream), ("grid", grid), ("block", block), ("args", args),
                 ("opaque", opaque))
};

struct Callback {
  Handle stream{};
  HIPSENTRY_LINE("callback", ("stream", stream))
};

struct CallbackRun {
  uint64_t call = 0;
  HIPSENTRY_LINE("callback_run", ("call", call))
};

// --- Streams, events and devices

struct StreamCreate {
  Handle stream{};
  bool nonblocking = false;
  HIPSENTRY_LINE("stream_create", ("stream", stream), ("nonblocking", nonblocking))
};

struct StreamDestroy {
  Handle stream{};
  HIPSENTRY_LINE("stream_destroy", ("stream", stream))
};

struct EventRecord {
  Handle handle{};
  Handle stream{};
  bool external = false;  ///< During a capture, it becomes a node that records the event at each launch.
  HIPSENTRY_LINE("event_record", ("handle", handle), ("stream", stream), ("external", external))
};

struct EventDestroy {
  Handle handle{};
  HIPSENTRY_LINE("event_destroy", ("handle", handle))
};

/// Without a handle, the stream waits for something that cannot be followed, such as a value in memory.
struct StreamWait {
  Handle stream{};
  std::optional<Handle> handle;
  HIPSENTRY_LINE("stream_wait", ("stream", stream), ("handle", handle))
};

enum class Scope : uint8_t { kDevice, kStream, kEvent };
constexpr auto enum_names(Scope /*scope*/) { return names("device", "stream", "event"); }

struct Sync {
  Scope scope = Scope::kDevice;
  Handle handle{};
  bool polled = false;  ///< A query that found the work done.
  HIPSENTRY_LINE("sync", ("scope", scope), ("handle", handle), ("polled", polled))
};

/// The shim has found that a stream's calls up to `done` have finished. The stream is given by the model's id for it.
struct StreamProgress {
  Handle stream{};
  uint64_t done = 0;
  bool exact = false;  ///< And the work after those has not.
  HIPSENTRY_LINE("progress", ("stream", stream), ("done", done), ("exact", exact))
};

/// The shim has put work of its own on a stream that no call had named yet, for the call `since`.
struct StreamSeen {
  Handle stream{};
  uint64_t since = 0;
  HIPSENTRY_LINE("stream_seen", ("stream", stream), ("since", since))
};

enum class HandleKind : uint8_t { kStream, kEvent, kGraph };
constexpr auto enum_names(HandleKind /*kind*/) { return names("stream", "event", "graph"); }

/// The runtime has given out a handle that had been destroyed.
struct HandleReuse {
  HandleKind kind = HandleKind::kStream;
  Handle handle{};
  HIPSENTRY_LINE("handle_reuse", ("kind", kind), ("handle", handle))
};

/// A call was given a handle that has been destroyed. It has not been forwarded yet.
struct StaleHandle {
  HandleKind kind = HandleKind::kStream;
  Handle handle{};
  bool destroys = false;
  HIPSENTRY_LINE("stale_handle", ("kind", kind), ("handle", handle), ("destroys", destroys))
};

struct DeviceReset {
  HIPSENTRY_LINE("device_reset")
};

/// Without an owner, `accessor` may use stream-ordered pools.
struct PeerAccess {
  int32_t accessor = 0;
  std::optional<int32_t> owner;
  bool enabled = false;
  HIPSENTRY_LINE("peer_access", ("accessor", accessor), ("owner", owner), ("enabled", enabled))
};

// --- Virtual memory

struct VmmReserve {
  Address address;
  uint64_t size = 0;
  std::optional<Error> error;
  HIPSENTRY_LINE("vmm_reserve", ("address", address), ("size", size), ("error", error))
};

struct VmmFree {
  Address address;
  uint64_t size = 0;
  HIPSENTRY_LINE("vmm_free", ("address", address), ("size", size))
};

/// An imported handle has size 0, which means unknown.
struct VmmCreate {
  Handle handle{};
  uint64_t size = 0;
  int32_t owner = 0;
  std::optional<Error> error;
  std::optional<Capacity> capacity;
  std::string advice;
  HIPSENTRY_LINE("vmm_create", ("handle", handle), ("size", size), ("owner", owner), ("error", error),
                 ("capacity", capacity), ("advice", advice))
};

struct VmmRetain {
  Handle handle{};
  Address address;
  HIPSENTRY_LINE("vmm_retain", ("handle", handle), ("address", address))
};

struct VmmRelease {
  Handle handle{};
  HIPSENTRY_LINE("vmm_release", ("handle", handle))
};

struct VmmExport {
  Handle handle{};
  HIPSENTRY_LINE("vmm_export", ("handle", handle))
};

struct VmmMap {
  Address address;
  uint64_t size = 0;
  Handle handle{};
  HIPSENTRY_LINE("vmm_map", ("address", address), ("size", size), ("handle", handle))
};

struct VmmUnmap {
  Address address;
  uint64_t size = 0;
  HIPSENTRY_LINE("vmm_unmap", ("address", address), ("size", size))
};

/// Device -1 is the host.
struct Grant {
  int32_t device = 0;
  bool read = false;
  bool write = false;
  HIPSENTRY_FIELDS(("device", device), ("read", read), ("write", write))
};

struct VmmAccess {
  Address address;
  uint64_t size = 0;
  std::vector<Grant> grants;
  HIPSENTRY_LINE("vmm_access", ("address", address), ("size", size), ("grants", grants))
};

// --- Graphs. An executable graph is a graph with a handle of its own.

struct CaptureBegin {
  Handle stream{};
  HIPSENTRY_LINE("capture_begin", ("stream", stream))
};

/// `graph` is absent if the capture failed.
struct CaptureEnd {
  Handle stream{};
  std::optional<Handle> graph;
  HIPSENTRY_LINE("capture_end", ("stream", stream), ("graph", graph))
};

/// A node that orders its graph with other streams, or with the host. A wait without an event cannot be followed.
struct NodeOrder {
  enum class Action : uint8_t { kRecord, kWait, kCallHost };

  Action action = Action::kWait;
  std::optional<Handle> event;
  HIPSENTRY_FIELDS(("action", action), ("handle", event))
};
constexpr auto enum_names(NodeOrder::Action /*action*/) { return names("record", "wait", "call-host"); }

/// The memory that one node of a graph uses, or the order that it gives.
struct NodeWork {
  KernelId kernel{};
  std::vector<Argument> args;
  std::optional<Operand> dst;
  std::optional<Operand> src;
  std::optional<NodeOrder> order;
  HIPSENTRY_FIELDS(("kernel", kernel), ("args", args), ("dst", dst), ("src", src), ("order", order))
};

/// Adds a node, or sets its parameters. The calls that edit a graph's node do not name the graph.
struct GraphNode {
  std::optional<Handle> graph;
  Handle node{};
  bool added = false;
  NodeWork work;
  std::optional<Handle> child;
  HIPSENTRY_LINE("graph_node", ("graph", graph), ("node", node), ("added", added), ("work", work), ("child", child))
};

struct GraphNodeEnable {
  Handle graph{};
  Handle node{};
  bool enabled = false;
  HIPSENTRY_LINE("graph_node_enable", ("graph", graph), ("node", node), ("enabled", enabled))
};

/// An instantiation, an update or a clone. Only the first keeps the nodes' handles.
struct GraphCopy {
  Handle from{};
  Handle to{};
  bool executable = false;
  bool same_nodes = false;
  HIPSENTRY_LINE("graph_copy", ("from", from), ("to", to), ("executable", executable), ("same_nodes", same_nodes))
};

struct GraphDestroy {
  Handle graph{};
  HIPSENTRY_LINE("graph_destroy", ("graph", graph))
};

struct GraphLaunch {
  Handle graph{};
  Handle stream{};
  HIPSENTRY_LINE("graph_launch", ("graph", graph), ("stream", stream))
};

// --- Below the runtime

struct DriverAlloc {
  Address address;
  uint64_t size = 0;
  bool host = false;
  HIPSENTRY_LINE("driver_alloc", ("address", address), ("size", size), ("host", host))
};

struct DriverFree {
  Address address;
  HIPSENTRY_LINE("driver_free", ("address", address))
};

/// The driver has given up a range of virtual addresses, which may have been a pool's heap.
struct DriverUnreserve {
  Address address;
  uint64_t size = 0;
  HIPSENTRY_LINE("driver_unreserve", ("address", address), ("size", size))
};

/// What stops a GPU's work, other than a page fault.
enum class FaultCause : uint8_t { kApertureViolation, kTrap, kIllegalInstruction, kQueueError, kReset, kEccError };
constexpr auto enum_names(FaultCause /*cause*/) {
  return names("aperture-violation", "trap", "illegal-instruction", "queue-error", "reset", "ecc-error");
}

/// A kernel's packet at the place where a hardware queue has stopped.
struct Dispatch {
  KernelId kernel{};
  std::vector<Argument> args;  ///< None if they could not be read.
  uint32_t repeats = 0;        ///< How many later packets of the queue have the same kernel and pointers.
  bool passed = false;         ///< It is the last one before that place.
  HIPSENTRY_FIELDS(("kernel", kernel), ("args", args), ("repeats", repeats), ("passed", passed))
};

struct Fault {
  Address address;
  std::string reason;
  bool read_only = false;  ///< The access was a write. The page need not have been there.
  std::vector<std::string> details;
  bool no_address = false;
  bool addendum = false;  ///< Another report of the fault before it.
  std::optional<FaultCause> cause;
  std::vector<Dispatch> dispatches;
  std::optional<bool> host_memory;  ///< Whether the CPU can read the address.
  std::string kernel;               ///< As a log names it.
  bool address_is_cut = false;      ///< The log had only a part of it.
  HIPSENTRY_LINE("fault", ("address", address), ("reason", reason), ("read_only", read_only), ("details", details),
                 ("no_address", no_address), ("addendum", addendum), ("cause", cause), ("dispatches", dispatches),
                 ("host_memory", host_memory), ("kernel", kernel), ("address_is_cut", address_is_cut))
};

// --- What other software has reported

/// An allocator above the runtime, or a queue, has found no memory. Each figure is there if it gave that.
struct AllocatorFull {
  static constexpr const char* kQueue = "a queue of the runtime's";

  std::string allocator;
  std::optional<uint64_t> size, free, total;
  std::optional<uint64_t> cap;  ///< What the process has been allowed.
  std::optional<uint64_t> allocated, cached;
  HIPSENTRY_LINE("allocator_full", ("allocator", allocator), ("size", size), ("free", free), ("total", total),
                 ("cap", cap), ("allocated", allocated), ("cached", cached))
};

/// A failure in a log that is no fault.
struct Trouble {
  enum class What : uint8_t { kGpuHang, kCollectiveTimeout, kFailedFree, kFailedCall };

  What what = What::kFailedCall;
  std::string text;

  bool is_hang() const { return what <= What::kCollectiveTimeout; }
  HIPSENTRY_LINE("trouble", ("what", what), ("text", text))
};
constexpr auto enum_names(Trouble::What /*what*/) {
  return names("gpu-hang", "collective-timeout", "failed-free", "failed-call");
}

/// The record's stack is where Python was when it learnt of the GPU's failure.
struct Traceback {
  HIPSENTRY_LINE("traceback")
};

// --- The process

struct RuntimeLoaded {
  std::string path;
  HIPSENTRY_LINE("runtime", ("path", path))
};

struct Facts {
  std::vector<Fact> facts;
  HIPSENTRY_LINE("facts", ("facts", facts))
};

struct DeviceFound {
  std::string name;
  uint64_t capacity = 0;
  bool apu = false;
  bool redirect = false;
  std::string reason;  ///< Why allocations are redirected, or why not.
  uint64_t chunk = 0;  ///< Smaller blocks share chunks of this size, and larger ones are rounded up to it. 0 if not.
  HIPSENTRY_LINE("device", ("name", name), ("capacity", capacity), ("apu", apu), ("redirect", redirect),
                 ("reason", reason), ("chunk", chunk))
};

/// Which of the options that look inside kernels are on. Without this event, none is.
struct Mode {
  std::string guard;  ///< "after", "before" or empty.
  bool poison = false;
  bool deep = false;
  HIPSENTRY_LINE("mode", ("guard", guard), ("poison", poison), ("deep", deep))
};

/// The thread got a signal that ends the process unless a handler deals with it. The record has its stack.
struct Signal {
  Name name;
  std::optional<Address> address;  ///< For an access that the CPU could not make.
  bool write = false;
  HIPSENTRY_LINE("signal", ("name", name), ("address", address), ("write", write))
};

/// Something that the shim did or could not do, for the report.
struct Notice {
  std::string text;
  HIPSENTRY_LINE("notice", ("text", text))
};

/// Opens a labelled range on the thread or, without a text, closes the innermost one.
struct Label {
  std::optional<std::string> text;
  HIPSENTRY_LINE("label", ("text", text))
};

/// The record names the thread, the function and the stack of the call that is blocked.
struct Hang {
  int64_t duration = 0;
  HIPSENTRY_LINE("hang", ("duration", duration))
};

struct Exit {
  int32_t status = 0;
  bool abrupt = false;  ///< No exit handlers or destructors ran.
  HIPSENTRY_LINE("exit", ("status", status), ("abrupt", abrupt))
};

using Event =
    std::variant<Enter, Return, Alloc, Free, HolderChange, Share, RedzoneWritten, TensorAlloc, TensorFree, Fill, Copy,
                 Launch, Callback, CallbackRun, StreamCreate, StreamDestroy, EventRecord, EventDestroy, StreamWait,
                 Sync, DeviceReset, PeerAccess, VmmReserve, VmmFree, VmmCreate, VmmRetain, VmmRelease, VmmExport,
                 VmmMap, VmmUnmap, VmmAccess, CaptureBegin, CaptureEnd, GraphNode, GraphNodeEnable, GraphCopy,
                 GraphDestroy, GraphLaunch, DriverAlloc, DriverFree, DriverUnreserve, Fault, RuntimeLoaded, DeviceFound,
                 Notice, Label, Hang, Exit, StreamProgress, StreamSeen, HandleReuse, StaleHandle, Mode, Signal, Facts,
                 AllocatorFull, Trouble, Traceback>;

/// The thread that made a call, with its current device and the runtime that the call went to.
struct Caller {
  uint32_t tid = 0;
  int32_t device = 0;
  uint32_t runtime = 0;
  HIPSENTRY_FIELDS(("tid", tid), ("device", device), ("runtime", runtime))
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

/// Of an event that follows its call, and so has the call's result in it.
inline std::optional<Error> error_in(const Event& event) {
  return std::visit(
      [](const auto& body) -> std::optional<Error> {
        if constexpr (requires { body.error; }) return body.error;
        return std::nullopt;
      },
      event);
}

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
