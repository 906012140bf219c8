// Objects that lie side by side and never move. The one given back last is taken first, while it is still in the cache.
#pragma once

#include <array>
#include <memory>
#include <vector>

namespace hipsentry {

template <class T>
class Pool {
 public:
  /// The object is as its last user left it.
  T& take() {
    if (idle_.empty()) grow();
    T* object = idle_.back();
    idle_.pop_back();
    return *object;
  }

  void give_back(T& object) { idle_.push_back(&object); }

 private:
  struct alignas(128) Chunk {
    std::array<T, (32 << 10) / sizeof(T)> objects;
  };

  [[gnu::cold]] void grow() {
    auto& objects = chunks_.emplace_back(std::make_unique<Chunk>())->objects;
    for (auto object = objects.rbegin(); object != objects.rend(); ++object) idle_.push_back(&*object);
  }

  std::vector<std::unique_ptr<Chunk>> chunks_;
  std::vector<T*> idle_;
};

}  // namespace hipsentry
