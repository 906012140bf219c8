// Which work was running when the GPU failed, and what it had been given.
#pragma once

#include "tracer/checks/checks.h"

namespace hipsentry {

/// Goes by the streams' breadcrumbs, else by the queues' packets, and else takes all unfinished work. The surest come
/// first.
std::vector<Suspect> find_suspects(const Model& model, std::span<const Dispatch> dispatches);

/// In the order of the kernel's parameters. Those that point at no known memory come last.
std::vector<SuspectArgument> arguments_of(Model& model, const Suspect& suspect);

/// Names `chosen` or, without that, the one suspect that is surer than all others, if there is one.
Culprit name_culprit(const Context& context, const std::vector<Suspect>& suspects,
                     const std::optional<Suspect>& chosen = {});

/// For an illegal access whose address is not given. Fills in `culprit.guarded`, and points the finding at the first.
void guess_overrun_argument(const Context& context, Culprit& culprit, Finding& finding);

/// For a log that gives nothing better. Points the finding at the freed block, if there is one.
Culprit guess_from_last_launch(const Model& model, Finding& finding);

}  // namespace hipsentry
