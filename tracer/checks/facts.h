// Gathers from the model the facts that several kinds of finding have.
#pragma once

#include "tracer/checks/checks.h"

namespace hipsentry {

/// Fills in the finding's address, block, offset and the block's stacks.
void point_at(Finding& finding, Address address, const Block& block);
void point_at(Finding& finding, Address address, const FreedBlock& freed);
void point_at(Finding& finding, Address address, const Reservation& reservation);

inline int64_t age_of(const FreedBlock& freed, const Context& context) { return context.site.time - freed.free.time; }

/// The latest unfinished work on the streams that a call waits for, or without a call, on all streams. Newest first.
std::vector<Use> work_in_flight(const Model& model, const OpenCall* call);

/// The freed tensors, blocks and mappings that the range was part of, except `known`: a few of each kind, newest first.
std::vector<EarlierOwner> earlier_owners(const Context& context, Range range, const FreedBlock* known);

/// Adds the runtime's or the driver's own words, unless the finding has them or enough others.
void quote_once(Finding& finding, const char* role, const std::string& text);

}  // namespace hipsentry
