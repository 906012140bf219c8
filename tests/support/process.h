// Running programs in a folder of their own, with a time limit.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace hipsentry::test {

using Words = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

Words operator+(Words left, const Words& right);
Environment operator+(Environment left, const Environment& right);

std::string read_file(const std::filesystem::path& path);
void put_file(const std::filesystem::path& path, const std::string& content);
Words lines_of(const std::string& text);
/// Whether the text has both parts, and the first of them first.
bool has_in_order(const std::string& text, const std::string& first, const std::string& second);
size_t occurrences(const std::string& text, const std::string& part);

/// False if the condition is not met in time.
bool eventually(const std::function<bool()>& condition, std::chrono::seconds limit = std::chrono::minutes(1));

/// Removed with all that is in it.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }
  /// The paths in a subfolder whose names hold `part`, sorted.
  Words files(const std::string& subfolder, const std::string& part = "") const;

 private:
  std::filesystem::path path_;
};

struct Outcome {
  int code = -1;  ///< -1 if it was killed.
  int signal = 0;
  std::string out;
  std::string err;
};

/// Has a process group of its own, which is killed at the end.
class Child {
 public:
  Child(const Folder& folder, const Words& command, const Environment& environment = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  std::string out() const { return read_file(output_ + ".out"); }
  std::string err() const { return read_file(output_ + ".err"); }
  /// Throws if the time runs out.
  Outcome wait(std::chrono::seconds limit = std::chrono::minutes(1));
  Outcome kill(int signal);

 private:
  pid_t pid_;
  std::string output_;
};

inline Outcome execute(const Folder& folder, const Words& command, const Environment& environment = {}) {
  return Child(folder, command, environment).wait();
}

}  // namespace hipsentry::test
