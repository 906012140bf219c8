#include <cstring>
#include <map>
#include <string>

#include "scenario.h"

bool buggy = true;

namespace {
std::map<std::string, void (*)()>& scenarios() {
  static std::map<std::string, void (*)()> all;
  return all;
}
}  // namespace

Scenario::Scenario(const char* name, void (*body)()) noexcept { scenarios()[name] = body; }

void give_up(const char* what, const char* file, int line, const char* why) {
  std::fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, why);
  std::exit(1);
}

int main(int argc, char** argv) {
  if (argc < 2 || scenarios().count(argv[1]) == 0) {
    for (const auto& [name, body] : scenarios()) std::fprintf(stderr, "%s %s [fixed]\n", argv[0], name.c_str());
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  buggy = argc < 3 || std::strcmp(argv[2], "fixed") != 0;
  // HIP 5.2 does not log the arguments of its first call.
  if (std::getenv("AMD_LOG_LEVEL") != nullptr) CHECK(hipInit(0));
  scenarios()[argv[1]]();
  return 0;
}
