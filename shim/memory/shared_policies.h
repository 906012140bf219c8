// The policies and the table that all of a process's runtimes share.
#pragma once

#include "shim/memory/ram_budget.h"
#include "shim/memory/small_block_hold.h"

namespace hipsentry {

struct SharedPolicies {
  /// `log` takes the events that belong to no call. `ranks` share this machine's RAM.
  SharedPolicies(const Options& options, const GpuDriver& driver, const EventLog& log, uint32_t ranks)
      : ram(options, ranks),
        addresses(options.hold_addresses, log),
        small_blocks(options, driver, blocks, addresses, log) {}

  ManagedBlocks blocks;
  RamBudget ram;
  AddressHold addresses;
  SmallBlockHold small_blocks;
};

}  // namespace hipsentry
