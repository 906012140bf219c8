// Declares a hook of the HSA runtime.
#pragma once

#include "shim/hsa/driver.h"
#include "shim/record/call.h"

#define HSA_HOOK(name, parameters) HIPSENTRY_HOOK(LayerCall, name, parameters)
