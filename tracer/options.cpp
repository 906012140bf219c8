#include "tracer/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <functional>

#include "tracer/text.h"

namespace hipsentry {
namespace {

constexpr std::string_view kVariablePrefix = "HIPSENTRY_";

struct Unit {
  std::string_view suffix;
  double factor;
};

uint64_t parse_quantity(std::string_view text, std::span<const Unit> units, std::string_view expected) {
  constexpr double kLargest = 0x1p62;
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  std::string suffix;
  for (const char letter : text.substr(static_cast<size_t>(rest - text.data()))) {
    if (letter != ' ') suffix += static_cast<char>(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
  }
  const auto unit = std::find_if(units.begin(), units.end(), [&](const Unit& one) { return one.suffix == suffix; });
  if (error != std::errc{} || unit == units.end() || !(number >= 0 && number * unit->factor < kLargest)) {
    throw BadInput(fmt::format("'{}' is not {}", printable(text), expected));
  }
  return static_cast<uint64_t>(number * unit->factor);
}

uint64_t parse_count(std::string_view text, uint64_t largest) {
  uint64_t count = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || rest != text.data() + text.size() || count > largest) {
    throw BadInput(fmt::format("'{}' is not a whole number from 0 to {}", printable(text), largest));
  }
  return count;
}

uint64_t parse_size_between(std::string_view text, uint64_t smallest, uint64_t largest) {
  const uint64_t size = parse_size(text);
  if (size < smallest) throw BadInput(fmt::format("'{}' is less than {}", printable(text), size_text(smallest)));
  if (size > largest) throw BadInput(fmt::format("'{}' is more than {}", printable(text), size_text(largest)));
  return size;
}

template <NamedEnum E>
E parse_choice(std::string_view text) {
  constexpr auto kChoices = enum_names(E{});
  const auto found = std::find(kChoices.begin(), kChoices.end(), text);
  if (found == kChoices.end()) {
    throw BadInput(fmt::format("'{}' is not one of {}", printable(text), fmt::join(kChoices, ", ")));
  }
  return static_cast<E>(found - kChoices.begin());
}

// Each held address is a mapping, and Linux allows a process 65,530 of them by default.
constexpr uint64_t kMostHeldAddresses = 16384;

using Text = std::string_view;
constexpr std::array kOptionSpecs = {
    OptionSpec{"output", "DIR", "Folder for the traces.", [](Options& o, Text text) { o.output = text; }},
    OptionSpec{"on-error", "report|block|abort",
               "After an error: go on (default), fail the call instead of forwarding it, or abort.",
               [](Options& o, Text text) { o.on_error = parse_choice<OnError>(text); }},
    OptionSpec{"suppress", "FILE", "JSON file of findings to leave out.",
               [](Options& o, Text text) { o.suppress = text; }},
    OptionSpec{"max-trace", "SIZE", "Disk space for each process; the oldest events go first (default 256M, least 1M).",
               [](Options& o, Text text) { o.max_trace = parse_size_between(text, 1 << 20, UINT64_MAX); }},
    OptionSpec{"hold-addresses", "COUNT",
               "How many freed address ranges to keep from reuse (default 4096; 0 for none).",
               [](Options& o, Text text) { o.hold_addresses = parse_count(text, kMostHeldAddresses); }},
    OptionSpec{"hold-memory", "SIZE",
               "GPU memory in which to keep small and pool blocks from reuse (default 64M, or 1/32 of a small GPU).",
               [](Options& o, Text text) { o.hold_memory = parse_size(text); }},
    OptionSpec{"redirect", "auto|always|never",
               "Serve device allocations from system RAM: on a full APU (default), from the start on any GPU, or not.",
               [](Options& o, Text text) { o.redirect = parse_choice<Redirect>(text); }},
    OptionSpec{"host-memory", "coherent|noncoherent|managed",
               "Kind of memory for redirected blocks (default coherent).",
               [](Options& o, Text text) { o.host_memory = parse_choice<HostMemory>(text); }},
    OptionSpec{"host-limit", "SIZE", "System RAM for the redirected blocks of all ranks on this machine.",
               [](Options& o, Text text) { o.host_limit = parse_size(text); }},
    OptionSpec{"oom-retry", "DURATION",
               "Make the runtime release freed memory, and retry a failed allocation this long.",
               [](Options& o, Text text) { o.oom_retry = parse_duration(text); }},
    OptionSpec{"quarantine", "SIZE", "Keep this much freed memory mapped, so that a late use does not fault.",
               [](Options& o, Text text) { o.quarantine = parse_size(text); }},
    OptionSpec{"redzone", "SIZE", "Pad each block, and check at its free that no kernel wrote there (most 64M).",
               [](Options& o, Text text) { o.redzone = parse_size_between(text, 0, 64 << 20); }},
    OptionSpec{"hang-timeout", "DURATION", "Report a call that has blocked this long.",
               [](Options& o, Text text) { o.hang_timeout = parse_duration(text); }},
    OptionSpec{"sync-interval", "DURATION",
               "Write the trace to disk this often, for crashes that take the machine down.",
               [](Options& o, Text text) { o.sync_interval = parse_duration(text); }},
    OptionSpec{"system-root", "DIR", "Where to find /proc and /sys, in a container that has the host's elsewhere.",
               [](Options& o, Text text) { o.system_root = text; }},
};

}  // namespace

std::string OptionSpec::variable() const {
  std::string name(kVariablePrefix);
  for (const char letter : flag) name += letter == '-' ? '_' : static_cast<char>(letter - 'a' + 'A');
  return name;
}

std::span<const OptionSpec> option_specs() { return kOptionSpecs; }

Options read_options(const char* const* environment, std::vector<std::string>& complaints) {
  Options options;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const size_t equals = entry.find('=');
    if (!entry.starts_with(kVariablePrefix) || equals == std::string_view::npos) continue;
    const std::string_view name = entry.substr(0, equals);
    const std::string_view value = entry.substr(equals + 1);
    if (name == kRunVariable || value.empty()) continue;
    const auto* spec = std::find_if(kOptionSpecs.begin(), kOptionSpecs.end(),
                                    [&](const OptionSpec& one) { return one.variable() == name; });
    if (spec == kOptionSpecs.end()) {
      std::vector<std::string> valid(kOptionSpecs.size());
      std::transform(kOptionSpecs.begin(), kOptionSpecs.end(), valid.begin(), std::mem_fn(&OptionSpec::variable));
      complaints.push_back(
          fmt::format("{} is not an option; the options are {}", printable(name), fmt::join(valid, ", ")));
      continue;
    }
    try {
      spec->set(options, value);
    } catch (const BadInput& problem) {
      complaints.push_back(fmt::format("{}: {}", name, problem.what()));
    }
  }
  return options;
}

uint64_t parse_size(std::string_view text) {
  constexpr std::array<Unit, 14> kUnits = {{{"", 1},
                                            {"b", 1},
                                            {"k", 0x1p10},
                                            {"kb", 0x1p10},
                                            {"kib", 0x1p10},
                                            {"m", 0x1p20},
                                            {"mb", 0x1p20},
                                            {"mib", 0x1p20},
                                            {"g", 0x1p30},
                                            {"gb", 0x1p30},
                                            {"gib", 0x1p30},
                                            {"t", 0x1p40},
                                            {"tb", 0x1p40},
                                            {"tib", 0x1p40}}};
  return parse_quantity(text, kUnits, "a size such as 4096, 512M or 1.5G");
}

std::chrono::nanoseconds parse_duration(std::string_view text) {
  constexpr std::array<Unit, 7> kUnits = {
      {{"", 1e9}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}}};
  return std::chrono::nanoseconds(parse_quantity(text, kUnits, "a duration such as 250ms, 5s or 2m"));
}

}  // namespace hipsentry
