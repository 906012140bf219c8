#include "tracer/system/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <set>

#include "tracer/base/text.h"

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
  if (const std::optional<E> choice = enum_named<E>(text)) return *choice;
  throw BadInput(fmt::format("'{}' is not one of {}", printable(text), fmt::join(enum_names(E{}), ", ")));
}

bool parse_switch(std::string_view text) {
  constexpr auto kOn = names("1", "on", "true", "yes");
  constexpr auto kOff = names("0", "off", "false", "no");
  if (is_one_of(text, kOn)) return true;
  if (is_one_of(text, kOff)) return false;
  throw BadInput(fmt::format("'{}' is not 1 or 0", printable(text)));
}

// Each held address is a mapping, and Linux allows a process 65,530 of them by default.
constexpr uint64_t kMostHeldAddresses = 16384;

using Text = std::string_view;
constexpr std::array kOptionSpecs = {
    OptionSpec{"output", "DIR", "Folder for the traces.", [](Options& o, Text text) { o.output = text; }},
    OptionSpec{"deep", "",
               "Look inside kernels: --guard after, --poison, the exact kernel of a fault, and host crashes.",
               [](Options& o, Text text) { o.deep = parse_switch(text); }},
    OptionSpec{"guard", "after|before|off",
               "Put unmapped memory directly behind, or before, each device block and tensor.",
               [](Options& o, Text text) { o.guard = parse_choice<Guard>(text); }},
    OptionSpec{"poison", "", "Fill new blocks and tensors with 0xFF: NaN as a float, -1 as an integer.",
               [](Options& o, Text text) { o.poison = parse_switch(text); }},
    OptionSpec{
        "on-error", "report|block|abort|trap",
        "After an error: go on (default), fail the call instead of forwarding it, abort, or stop in the debugger.",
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
    OptionSpec{"redzone", "SIZE",
               "Pad each block, and check at its free or at exit that no kernel wrote there (most 64M).",
               [](Options& o, Text text) { o.redzone = parse_size_between(text, 0, 64 << 20); }},
    OptionSpec{"hang-timeout", "DURATION", "Report a call that has blocked this long.",
               [](Options& o, Text text) { o.hang_timeout = parse_duration(text); }},
    OptionSpec{"sync-interval", "DURATION",
               "Write the trace to disk this often, for crashes that take the machine down.",
               [](Options& o, Text text) { o.sync_interval = parse_duration(text); }},
    OptionSpec{"record", "on|off", "With off, only the memory policies stay: nothing is written or checked.",
               [](Options& o, Text text) { o.record = parse_switch(text); }},
    OptionSpec{"error-exitcode", "N", "Exit with this code after an error finding, or after what --fail-on names.",
               [](Options& o, Text text) { o.error_exit_code = static_cast<int>(parse_count(text, UINT8_MAX)); }},
    OptionSpec{"fail-on", "LIST", "Kinds, severities or verdicts that fail the run, such as warning,leak,not-attached.",
               [](Options& o, Text text) { o.fail_on = split_at_commas(text); }},
    OptionSpec{"gen-suppressions", "FILE", "Write rules that would suppress this run's findings.",
               [](Options& o, Text text) { o.gen_suppressions = text; }},
    OptionSpec{"known-bugs", "FILE", "JSON file of further known bugs to match.",
               [](Options& o, Text text) { o.known_bugs = text; }},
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

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> words;
  for (size_t start = 0; (start = text.find_first_not_of(", ", start)) != std::string_view::npos;
       start += words.back().size())
    words.emplace_back(text.substr(start, text.find_first_of(", ", start) - start));
  return words;
}

Options read_options(const char* const* environment, std::vector<std::string>& complaints) {
  Options options;
  std::set<std::string_view> given;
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
      given.insert(spec->flag);
    } catch (const BadInput& problem) {
      complaints.push_back(fmt::format("{}: {}", name, problem.what()));
    }
  }
  if (options.deep && !given.contains("guard")) options.guard = Guard::kAfter;
  if (options.deep && !given.contains("poison")) options.poison = true;
  if (!options.record && !given.contains("hold-addresses")) options.hold_addresses = 0;  // It serves only the checks.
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
