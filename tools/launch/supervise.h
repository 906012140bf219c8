// Running a command as if nothing stood between it and the shell.
#pragma once

#include <string>
#include <vector>

namespace hipsentry {

/// Passes on the signals that other processes send here, and returns the command's wait status.
/// Throws std::system_error if it cannot be started.
int supervise(const std::vector<std::string>& command);

/// Returns the exit code of a command that exited. For one that was killed, dies of the same signal.
int end_like(int wait_status);

}  // namespace hipsentry
