// The pieces that findings' messages share.
#pragma once

#include "tracer/checks/checks.h"

namespace hipsentry {

/// "a 3 MiB block", "an 8 KiB host block".
std::string block_text(const Block& block);

/// "572 KiB into a 3 MiB block", "the start of a 3 MiB block", "4 KiB past the end of a 3 MiB block".
std::string place_text(Address address, const Block& block);

/// "freed 41 µs earlier".
std::string freed_text(const FreedBlock& freed, const Site& now);

/// The kernel's name, or else the function that submitted the work.
std::string work_text(const Dictionary& dictionary, const Site& site, KernelId kernel);

/// Fills in the finding's address, block, offset and the block's stacks.
void point_at(Finding& finding, Address address, const Block& block);
void point_at(Finding& finding, Address address, const FreedBlock& freed);

/// Lists the latest unfinished work on the streams that a call waits for, or without a call, on all streams.
void relate_unfinished_work(Finding& finding, const Model& model, const Dictionary& dictionary, const OpenCall* call);

/// Lists the freed blocks and tensors that the range was part of, newest first, except `known`.
void relate_earlier_owners(Finding& finding, const Context& context, Range range, const FreedBlock* known);

}  // namespace hipsentry
