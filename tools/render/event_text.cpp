#include "tools/render/event_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tracer/base/text.h"
#include "tracer/model/model.h"
#include "tracer/report/phrases.h"

namespace hipsentry {
namespace {

std::string launch_text(const Launch& launch, const Dictionary& dictionary) {
  constexpr size_t kMostPointers = 6;
  std::vector<std::string> pointers;
  for (const Argument& argument : std::span(launch.args).first(std::min(launch.args.size(), kMostPointers)))
    pointers.push_back(hex(argument.address));
  return fmt::format("{} <<<{}, {}>>>{}{}", dictionary.kernel_name(launch.kernel), fmt::join(launch.grid, "x"),
                     fmt::join(launch.block, "x"), pointers.empty() ? "" : " with ", fmt::join(pointers, ", "));
}

std::string copy_text(const Copy& copy) {
  const auto side = [](const std::optional<Operand>& operand) {
    return operand ? hex(operand->address) : "an array or a symbol";
  };
  return fmt::format("{} from {} to {}", size_text(copy.dst.value_or(copy.src.value_or(Operand{})).size),
                     side(copy.src), side(copy.dst));
}

/// From the members that many events have.
template <class E>
std::string members_text(const E& event) {
  std::vector<std::string> parts;
  if constexpr (requires { size_text(event.size); }) parts.push_back(size_text(event.size));
  if constexpr (requires { hex(event.address); }) parts.push_back((parts.empty() ? "" : "at ") + hex(event.address));
  if constexpr (requires { hex(event.graph); }) parts.push_back("graph " + hex(event.graph));
  if constexpr (requires { event.event; }) {
    if (const std::optional<Handle> handle = event.event) parts.push_back("event " + hex(*handle));
  }
  if constexpr (requires { hex(event.handle); }) parts.push_back(hex(event.handle));
  return fmt::format("{}", fmt::join(parts, " "));
}

template <class E>
std::string body_text(const E& event, const Dictionary& dictionary) {
  if constexpr (std::is_same_v<E, Launch>) {
    return launch_text(event, dictionary);
  } else if constexpr (std::is_same_v<E, Copy>) {
    return copy_text(event);
  } else if constexpr (std::is_same_v<E, Fill>) {
    return fmt::format("{} at {}", size_text(event.dst.size), hex(event.dst.address));
  } else if constexpr (std::is_same_v<E, Sync>) {
    return event.scope == Scope::kDevice ? "the device" : fmt::format("{} {}", name_of(event.scope), hex(event.handle));
  } else if constexpr (std::is_same_v<E, Fault>) {
    return fmt::format("{}{}", event.no_address ? "" : "at " + hex(event.address) + " ", event.reason);
  } else if constexpr (kIsAnyOf<E, Notice, Trouble>) {
    return event.text;
  } else if constexpr (std::is_same_v<E, Label>) {
    return event.text.value_or("");
  } else if constexpr (std::is_same_v<E, Exit>) {
    return fmt::format("with {}", event.status);
  } else if constexpr (std::is_same_v<E, Signal>) {
    return std::string(event.name.text());
  } else {
    return members_text(event);
  }
}

}  // namespace

bool is_worth_showing(const Event& event) {
  const auto is_bookkeeping = []<class E>(const E& /*body*/) {
    return kIsAnyOf<E, Enter, Return, HolderChange, DriverAlloc, DriverFree, DriverUnreserve, StreamProgress,
                    StreamSeen, HandleReuse, Mode, Facts, RuntimeLoaded, DeviceFound, CallbackRun, Traceback>;
  };
  return !std::visit(is_bookkeeping, event);
}

std::string event_text(const Record& record, const Dictionary& dictionary) {
  return std::visit(
      [&](const auto& event) {
        std::string text = body_text(event, dictionary);
        if constexpr (requires { event.stream; }) {
          const std::optional<Handle> stream = event.stream;
          if (stream) text += (text.empty() ? "" : " on ") + stream_text(Streams::id_of(record.caller, *stream));
        }
        return text;
      },
      record.event);
}

}  // namespace hipsentry
