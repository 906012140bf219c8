// Makes a finding's message, evidence and related facts from its fields.
#pragma once

#include "tracer/checks/finding.h"
#include "tracer/events/dictionary.h"

namespace hipsentry {

/// The Wording to give a Checker.
void put_into_words(Finding& finding, const Dictionary& dictionary);

}  // namespace hipsentry
