#include "tests/simgpu/page_table.h"

namespace simgpu {

std::pair<const uint64_t, PageTable::Entry>* PageTable::find(uint64_t address) {
  auto entry = entries_.upper_bound(address);
  if (entry == entries_.begin()) return nullptr;
  --entry;
  return address - entry->first < entry->second.size ? &*entry : nullptr;
}

auto PageTable::isolate(uint64_t address, uint64_t size) -> std::pair<Entries::iterator, Entries::iterator> {
  for (const uint64_t edge : {address, address + size}) {
    auto* across = find(edge);
    if (across == nullptr || across->first == edge) continue;
    Entry upper = across->second;
    across->second.size = edge - across->first;
    upper.size -= across->second.size;
    upper.bytes += across->second.size;
    entries_[edge] = upper;
  }
  return {entries_.lower_bound(address), entries_.lower_bound(address + size)};
}

bool PageTable::map(uint64_t address, Entry entry) {
  unmap_shared_virtual_memory(address, entry.size);
  const auto [first, last] = isolate(address, entry.size);
  if (first == last) entries_[address] = std::move(entry);
  return first == last;
}

void PageTable::unmap(uint64_t address, uint64_t size) {
  const auto [first, last] = isolate(address, size);
  entries_.erase(first, last);
}

void PageTable::unmap_shared_virtual_memory(uint64_t address, uint64_t size) {
  for (auto [entry, last] = isolate(address, size); entry != last;)
    entry = entry->second.buffer == nullptr ? entries_.erase(entry) : std::next(entry);
}

std::span<char> PageTable::translate(uint64_t address, uint64_t size, Access access) {
  const auto* found = find(address);
  if (found == nullptr || !found->second.present) throw PageFault{address, access, false};
  const auto& [start, entry] = *found;
  if (access == Access::kWrite && !entry.writable) throw PageFault{address, access, true};
  const std::span<char> piece(entry.bytes + (address - start), std::min(size, entry.size - (address - start)));
  if (entry.buffer != nullptr && entry.buffer->label != nullptr) return piece;

  // This is the program's own memory. A real driver is told when that is unmapped; here it has to be tried.
  if (!cpu_can_read(piece.data())) throw PageFault{address, access, false};
  const uint64_t rest_of_page = kPageSize - address % kPageSize;
  return piece.size() <= rest_of_page || cpu_can_read(&piece.back()) ? piece : piece.first(rest_of_page);
}

std::string PageTable::read(uint64_t address, uint64_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const std::span<char> piece = translate(address + bytes.size(), size - bytes.size(), Access::kRead);
    bytes.append(piece.data(), piece.size());
  }
  return bytes;
}

void PageTable::write(uint64_t address, std::string_view bytes) {
  for (uint64_t done = 0; done < bytes.size();) {
    const std::span<char> piece = translate(address + done, bytes.size() - done, Access::kWrite);
    done += bytes.copy(piece.data(), piece.size(), done);
  }
}

void PageTable::copy(uint64_t destination, uint64_t source, uint64_t size) {
  for (uint64_t done = 0; done < size;) {
    const std::span<char> from = translate(source + done, size - done, Access::kRead);
    const std::span<char> to = translate(destination + done, from.size(), Access::kWrite);
    std::memmove(to.data(), from.data(), to.size());
    done += to.size();
  }
}

void PageTable::fill(uint64_t destination, uint64_t size, std::string_view pattern) {
  constexpr uint64_t kLongestRun = 1 << 20;
  std::string run(pattern);
  while (run.size() < std::min(size, kLongestRun)) run += run;
  for (uint64_t done = 0; done < size; done += run.size())
    write(destination + done, std::string_view(run).substr(0, size - done));
}

}  // namespace simgpu
