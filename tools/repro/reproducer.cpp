#include "tools/repro/reproducer.h"

#include "tools/analysis/replaying.h"
#include "tools/repro/shrink.h"
#include "tools/repro/source.h"

namespace hipsentry {

Reproducer reproducer_of(const ProcessReport& process, const Finding& finding, Symbolizer& symbolizer) {
  const Script script = shrink(process.replay->trace, finding);
  const auto replay = open_replay(process.replay->trace);
  run_replay(*replay, {.until = finding.site.seq});
  for (const Step& step : script.steps) symbolizer.resolve(replay->dictionary, step.site.stack);
  return {source_of(script, finding, replay->dictionary), script.steps.size()};
}

}  // namespace hipsentry
