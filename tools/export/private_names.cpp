#include "tools/export/private_names.h"

#include "tracer/base/text.h"

namespace hipsentry {

PrivateNames::PrivateNames(const Report& report) {
  for (const ProcessReport& process : report.processes) {
    const Header& header = process.header();
    hosts_.insert({header.host, header.host.substr(0, header.host.find('.'))});
    learn_user_from(header.program);
    for (const auto& texts : {header.environment, header.logs, process.model().summary.runtimes}) {
      for (const std::string& text : texts) learn_user_from(text);
    }
    for (const auto& [id, module] : process.dictionary().modules) learn_user_from(module.path);
    for (const auto& [id, frame] : process.dictionary().frames) {
      for (const Source& source : frame.sources) learn_user_from(source.file);
    }
  }
  hosts_.erase("");
  users_.erase("");
}

void PrivateNames::learn_user_from(std::string_view text) {
  for (const std::string_view homes : {"/home/", "/users/", "/Users/"}) {
    const std::string_view rest = after(text, homes).value_or("");
    users_.emplace(rest.substr(0, rest.find_first_of("/: ")));
  }
}

std::string PrivateNames::without_names(std::string_view word) const {
  std::string text(word);
  const auto is_in_word = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (const auto& [all, stand_in] :
       {std::pair(&hosts_, std::string_view("HOST")), std::pair(&users_, std::string_view("USER"))}) {
    // A full host name sorts after its short form, and must go first.
    for (auto name = all->rbegin(); name != all->rend(); ++name) {
      for (size_t at = text.find(*name); at != std::string::npos; at = text.find(*name, at + 1)) {
        if (is_in_word(at - 1) || is_in_word(at + name->size())) continue;
        text.replace(at, name->size(), stand_in);
        at += stand_in.size() - 1;
      }
    }
  }
  return text;
}

std::string PrivateNames::removed_from(std::string_view text) const {
  constexpr auto kPublic = names("/opt/rocm", "/usr/", "/lib", "/dev/", "/sys/", "//");
  std::string result;
  while (!text.empty()) {
    const size_t length = std::max<size_t>(std::min(text.find_first_of(" \n=:;,'\"()[]"), text.size()), 1);
    const std::string_view word = text.substr(0, length);
    const bool is_private = (word.starts_with('/') || word.starts_with("~")) && !starts_with_any(word, kPublic);
    result += without_names(is_private ? base_name(word) : word);
    text.remove_prefix(length);
  }
  return result;
}

}  // namespace hipsentry
