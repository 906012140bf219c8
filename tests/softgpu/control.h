// What a test can do to the software GPU. Programs find these with dlsym, so they also link against ROCr.
#pragma once

extern "C" {

/// While held, no queue starts a packet and no copy engine starts a copy.
void softgpu_hold_queues();
void softgpu_release_queues();

/// Takes the mapping at `address` out of the page tables and tells nobody, as a driver bug would.
void softgpu_drop_mapping(const void* address);
}

namespace softgpu {
void wait_while_held();
}
