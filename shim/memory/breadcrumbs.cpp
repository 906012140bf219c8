#include "shim/memory/breadcrumbs.h"

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

std::optional<size_t> Breadcrumbs::word_for(const EventLog& log, StreamId id, uint64_t seq) {
  // A stream with no word yet is where the checks know it to be.
  const std::optional<uint64_t> done = log.ask(std::optional<uint64_t>(), [&](Model& model) {
    const Stream* stream = model.streams.find(id);
    return stream != nullptr && stream->capture == 0 ? std::optional(std::min(stream->done, seq - 1)) : std::nullopt;
  });
  if (!done) return std::nullopt;
  const Lock lock(mutex_);
  if (const auto known = indices_.find(id); known != indices_.end()) return known->second;
  const size_t index = next_index_++ % kWords;
  if (index < owners_.size()) indices_.erase(owners_[index]);
  owners_.resize(std::max(owners_.size(), index + 1));
  owners_[index] = id;
  word(index) = static_cast<uint32_t>(*done);
  return indices_[id] = index;
}

void Breadcrumbs::drop(const EventLog& log, Handle stream, uint64_t seq) {
  const std::optional<size_t> index = is_on_ ? word_for(log, Streams::id_of(log.caller(), stream), seq) : std::nullopt;
  if (!index) return;
  const SavedError error(gpu_);
  const Address words = words_.for_gpu();
  const int status = words.is_null()
                         ? kNotSupported
                         : gpu_.write_on_stream(words + *index * sizeof(uint32_t), static_cast<uint32_t>(seq), stream);
  error.restore();
  // Once the GPU has failed, those that were written still tell where.
  if (status == kSuccess || gpu_.describe(status).cause >= Cause::kGpuFailed || !is_on_.exchange(false)) return;
  log.record(
      Notice{"this runtime's streams cannot write to host memory, so a fault's kernel cannot be named for certain"});
}

void Breadcrumbs::report(const EventLog& log) {
  if (!is_on_) return;
  std::vector<StreamProgress> all;
  {
    const Lock lock(mutex_);
    log.ask(false, [&](const Model& model) {
      for (const auto& [id, stream] : model.streams.all()) {
        const auto index = indices_.find(id);
        if (index == indices_.end() || Streams::unfinished(stream).empty() || model.summary.calls_are_failing())
          continue;
        const uint32_t behind = static_cast<uint32_t>(stream.last) - word(index->second);
        all.push_back({id, stream.last - std::min<uint64_t>(behind, stream.last), true});
      }
      return true;
    });
  }
  for (const StreamProgress& one : all) log.record(StreamProgress(one));
}

}  // namespace hipsentry
