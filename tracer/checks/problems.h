// What each finding is about, as fields. The checks fill these in, and report/ makes all of a finding's text from them.
//
// The address and the block that a problem concerns are the Finding's own members. An `age` is the nanoseconds since
// that block was freed.
#pragma once

#include "tracer/model/holders.h"
#include "tracer/model/streams.h"
#include "tracer/model/summary.h"

namespace hipsentry {

/// The pointer that some work was given.
struct Pointer {
  enum class Role : uint8_t { kDestination, kSource, kArgument, kInsideArgument, kShared };

  Role role = Role::kDestination;
  Address address;
  KernelId kernel{};
  uint32_t argument = 0;     ///< Counted from zero.
  std::optional<Site> node;  ///< The call that put the work in a graph.
};

/// Why a finding is only a warning.
enum class Uncertainty : uint8_t {
  kNone,
  kStructWord,    ///< The pointer may be padding.
  kMayBeBound,    ///< It may be the end of, or an offset from, another argument.
  kKernelsReach,  ///< Which bytes a kernel touches is not known.
  kSharedMemory,  ///< Another process may give the order.
  kMayBeMeant,    ///< The program may know that a graph's address has a new tensor.
};

struct EarlierOwner {
  Range range;
  MemoryKind memory = MemoryKind::kDevice;
  int64_t age = 0;
  StackId free{};
};

// --- Work that names bad memory

struct UseOfFreed {
  Pointer pointer;
  int64_t age = 0;
  std::vector<EarlierOwner> earlier_owners;
  bool kept_from_reuse = false;
  Uncertainty uncertainty = Uncertainty::kNone;
};

/// A graph's node names a tensor that has died since. Without an age, its free was not seen.
struct ReplayOfDead {
  Pointer pointer;
  std::optional<int64_t> age;
  std::optional<Block> new_owner;
  Uncertainty uncertainty = Uncertainty::kNone;
};

struct Overrun {
  Pointer pointer;
  uint64_t size = 0;
};

struct NullAccess {
  Pointer pointer;
  std::optional<NullAllocation> source;
};

struct NoPeerAccess {
  Pointer pointer;
  int32_t owner = 0;
  int32_t accessor = 0;
};

/// Without an age, nothing was ever mapped there, and the finding's block is the reservation.
struct UseOfUnmapped {
  Pointer pointer;
  std::optional<int64_t> age;
  std::vector<EarlierOwner> earlier_owners;
};

struct NoAccess {
  Pointer pointer;
  int32_t device = 0;
  bool read_only = false;
  std::optional<Site> last_set;
};

struct RedzoneChanged {
  bool guarded = false;  ///< The bytes are the slack that alignment leaves before the guard.
};

struct UninitialisedRead {
  Pointer pointer;
};

/// The CPU has touched a freed block.
struct HostUseOfFreed {
  Signal signal;
  int64_t age = 0;
};

struct UseOfDestroyed {
  StaleHandle handle;
  Name destroyed_by;
  int64_t age = 0;
};

// --- Allocating and freeing

struct ZeroSizeRequest {
  std::optional<Error> error;
};

struct FreeOfNull {};
struct FreeInsideBlock {};
struct FreeOfUnknown {};

struct FreeOfFreed {
  int64_t age = 0;
};

struct Leak {
  enum class Of : uint8_t { kBlocks, kTensors, kCache };

  uint64_t count = 0;
  uint64_t bytes = 0;
  Of what = Of::kBlocks;
};

struct VmmMisuse {
  enum class Mistake : uint8_t {
    kUnknownHandle,
    kReleasedHandle,
    kNothingMapped,
    kPartOfMapping,
    kNotAReservation,
    kStillMapped,
    kOutsideReservation,
    kOverlap,
    kLargerThanAllocation,
  };

  Mistake mistake = Mistake::kUnknownHandle;
  Handle handle{};
  uint64_t size = 0;
  uint64_t allocated = 0;
  std::optional<int64_t> age;
};

// --- Order

/// Without a stream, the block was freed by the host.
struct ReleaseInUse {
  Use use;
  std::optional<StreamId> stream;
  Uncertainty uncertainty = Uncertainty::kNone;
};

struct UseBeforeAllocation {
  StreamId stream{};
  Name allocated_by;
  StreamId allocated_on{};
  Uncertainty uncertainty = Uncertainty::kNone;
};

struct RacingAccess {
  Access access;
  StreamId stream{};
};

/// Two accesses that nothing orders. With a new owner, the earlier one was to a tensor that has been freed since.
struct Race {
  RacingAccess earlier;
  RacingAccess later;
  std::optional<Block> new_owner;
  Uncertainty uncertainty = Uncertainty::kNone;
};

// --- Running out of memory

/// Where the memory is, in bytes.
struct MemoryAccount {
  Holders holders;  ///< These make up `live`.
  uint64_t live = 0;
  uint64_t redirected = 0;
  uint64_t pooled = 0;
  uint64_t quarantined = 0;
  uint64_t held = 0;
  uint64_t deferred = 0;
  uint64_t physical = 0;
  uint64_t released = 0;
  uint64_t internal = 0;
  uint64_t exported = 0;  ///< Freed since, and so part of the rest if it is still taken.
  // These are worked out, and not seen.
  uint64_t unused_heap = 0;
  uint64_t rounding = 0;
  uint64_t fragments = 0;
  uint64_t rest = 0;
  // ROCr's chunks, which the rounding and the fragments come from.
  uint64_t chunk_size = 0;
  uint64_t shared_chunks = 0;
};

/// A request that found no memory.
struct Shortage {
  uint64_t size = 0;
  int32_t device = 0;
  bool host = false;
  std::optional<Capacity> capacity;
  std::string advice;  ///< From the event.
  bool claimed_success = false;
  bool for_addresses = false;
};

struct OutOfMemory {
  Shortage shortage;
  MemoryAccount account;
};

struct FullAllocator {
  AllocatorFull figures;
  std::optional<Holders> holders;  ///< A log has none. With them, the runtime is known to have refused nothing.
};

struct DeferredRelease {
  uint64_t live = 0;
  uint64_t deferred = 0;
  std::vector<Use> last_uses;
};

// --- Calls that fail or block. Work in flight is listed newest first.

struct FailedCall {
  Error error;
};

struct BrokenCapture {
  Error error;
  Site begin;
};

struct BlockedCall {
  uint32_t tid = 0;
  int64_t duration = 0;
  std::vector<Use> in_flight;
};

struct MixedRuntimes {
  std::vector<std::string> paths;
};

// --- A GPU that has stopped

/// How it is known that some work was running when the GPU failed, from the surest way down.
enum class Naming : uint8_t { kBreadcrumbs, kQueue, kBesideQueue, kInFlight };

struct Suspect {
  Use work;
  Naming naming = Naming::kInFlight;
  uint32_t blocks = 0;  ///< As in Work.
};

/// The part of a Block that a message needs.
struct NamedMemory {
  Range range;
  MemoryKind kind = MemoryKind::kDevice;
  Site alloc;
};

/// A pointer that a suspect was given, and the tensor or block that it is in, if any.
struct SuspectArgument {
  Suspect suspect;
  Access access;
  std::optional<NamedMemory> memory;
};

/// The work that was running at a failure.
struct Culprit {
  std::optional<Suspect> named;
  std::vector<Suspect> others;               ///< It may also have been one of these.
  std::optional<SuspectArgument> unwritten;  ///< What the named one reads, though nothing had written it.
  /// Without an address: the named one's guarded arguments, with the likeliest to have been overrun first.
  std::vector<SuspectArgument> guarded;
  bool guards_before = false;
  /// A log's latest launch, and the block that was freed between it and the launch before.
  std::optional<Use> last_launch;
  std::optional<FreedBlock> freed_before_launch;
};

struct StickyError {
  enum class Failure : uint8_t { kOther, kIllegalAddress, kAssert };

  Error error;
  Failure failure = Failure::kOther;
  Culprit culprit;
  std::vector<Use> in_flight;
};

struct GpuFault {
  enum class Explanation : uint8_t {
    kNoAddress,
    kNothingSeen,
    kUnknownAddress,
    kNullPointer,
    // In a live block.
    kReleasedByRuntime,
    kRegisteredMemory,
    kOtherDeviceBusy,
    kValidBlock,
    // In a live mapping.
    kValidMapping,
    kNoAccess,
    kWriteToReadOnly,
    kReadOnly,
    // In a freed block, with work that names it.
    kSubmittedAfterFree,
    kOtherRuntime,
    kFreeSkipsStream,
    kFreeShouldHaveWaited,
    // In a freed block, without any.
    kTwoRuntimes,
    kNoArgumentsSeen,
    kStoredPointer,
    // By an argument of the work that was running.
    kPastArgument,
    kBeforeArgument,
    kHostPointer,
    kNeedsDevicePointer,
    kWildArgument,
    kPageableSide,
    kUnmappedPageableSide,
    // Elsewhere.
    kStoredHostPointer,
    kNeverMapped,
    kLiveInDriver,
    kFreedInDriver,
    kOverrun,
    kWrappedIndex,
  };

  Explanation explanation = Explanation::kUnknownAddress;
  std::optional<FaultCause> cause;  ///< It says more than the explanation does.
  std::optional<Use> use;           ///< The work that is to blame.
  Culprit culprit;
  std::optional<SuspectArgument> argument;  ///< The nearest to the page.
  int64_t age = 0;
  Name freed_by;
  uint64_t element_size = 0;  ///< Of a wrapped index.
  std::optional<NullAllocation> null_source;
  std::optional<Site> access_set;
  std::optional<Block> tensor;
  std::string logged_kernel;
  bool address_is_cut = false;
  std::vector<EarlierOwner> earlier_owners;
  std::vector<Use> in_flight;
};

struct Problem {
  std::variant<UseOfFreed, Overrun, NullAccess, NoPeerAccess, UseOfUnmapped, NoAccess, RedzoneChanged, ZeroSizeRequest,
               FreeOfNull, FreeInsideBlock, FreeOfUnknown, FreeOfFreed, Leak, VmmMisuse, ReleaseInUse,
               UseBeforeAllocation, OutOfMemory, DeferredRelease, FailedCall, BrokenCapture, BlockedCall, MixedRuntimes,
               StickyError, GpuFault, ReplayOfDead, Race, UninitialisedRead, HostUseOfFreed, UseOfDestroyed,
               FullAllocator, Trouble>
      fields;
  /// Once the runtime has given one address to two live blocks, what seems a misuse of either is its doing.
  bool follows_early_release = false;
};

}  // namespace hipsentry
