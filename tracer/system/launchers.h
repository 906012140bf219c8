// The variables in which launchers tell a process its place in a job.
#pragma once

#include <array>

namespace hipsentry {

struct Launcher {
  const char* rank;
  const char* rank_count;
};

/// Where one launcher starts another, the inner one comes first here. Slurm's count is the one that only srun sets.
constexpr auto kLaunchers = std::to_array<Launcher>({{"RANK", "WORLD_SIZE"},
                                                     {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                                     {"PMI_RANK", "PMI_SIZE"},
                                                     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}});

}  // namespace hipsentry
