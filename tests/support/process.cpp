#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "tools/launch/process_calls.h"

namespace hipsentry::test {

namespace fs = std::filesystem;

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Environment operator+(Environment left, const Environment& right) {
  for (const auto& [name, value] : right) left[name] = value;
  return left;
}

std::string read_file(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void put_file(const fs::path& path, const std::string& content) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << content;
}

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

bool has_in_order(const std::string& text, const std::string& first, const std::string& second) {
  return text.find(second) != std::string::npos && text.find(first) < text.find(second);
}

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

bool eventually(const std::function<bool()>& condition, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

Folder::Folder() {
  std::string name = fs::temp_directory_path() / "hipsentry-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Words Folder::files(const std::string& subfolder, const std::string& part) const {
  Words paths;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(path_ / subfolder, ignored)) {
    if (entry.path().filename().native().find(part) != std::string::npos) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

Child::Child(const Folder& folder, const Words& command, const Environment& environment) {
  static int children = 0;
  output_ = folder / (".child" + std::to_string(++children));
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot start " + command.front());
  if (pid_ > 0) return;
  setpgid(0, 0);
  // Besides saving the disk, this decides what HIP 7 does after a GPU fault: it survives only without core files.
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(open((output_ + ".out").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDOUT_FILENO);
  dup2(open((output_ + ".err").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDERR_FILENO);
  for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
  const std::vector<char*> words = argv_of(command);
  if (chdir(folder.path().c_str()) == 0) execvp(words.front(), words.data());
  _exit(127);
}

Child::~Child() {
  ::kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

Outcome Child::wait(std::chrono::seconds limit) {
  // It is not reaped here, so its id stays this object's until the group has been killed.
  siginfo_t end{};
  if (!eventually(
          [&] {
            return waitid(P_PID, static_cast<id_t>(pid_), &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid != 0;
          },
          limit)) {
    throw std::runtime_error("the program did not end in time; it said: " + err());
  }
  const bool exited = end.si_code == CLD_EXITED;
  return {exited ? end.si_status : -1, exited ? 0 : end.si_status, out(), err()};
}

Outcome Child::kill(int signal) {
  ::kill(pid_, signal);
  return wait();
}

}  // namespace hipsentry::test
