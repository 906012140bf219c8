#include "tools/render/report_json.h"

#include "tools/render/folding.h"
#include "tracer/base/text.h"
#include "tracer/report/places.h"

namespace hipsentry {
namespace {

Json finding_json(const Finding& finding, const ProcessReport& process) {
  const Dictionary& dictionary = process.dictionary();
  const Finding* cause = confirmed_by(finding, process);
  Json related = Json::array();
  for (const Related& fact : finding.related) {
    related.push_back({{"role", fact.role},
                       {"text", fact.text},
                       {"bytes", or_null(fact.bytes)},
                       {"stack", stack_json(dictionary, fact.stack)}});
  }
  return {{"kind", name_of(finding.kind)},
          {"severity", name_of(finding.severity())},
          {"count", finding.count},
          {"rank", or_null(process.header().rank)},
          {"pid", process.header().pid},
          {"api", finding.site.api.text()},
          {"seq", finding.site.seq},
          {"message", finding.message},
          {"evidence", finding.evidence},
          {"address", finding.address ? Json(hex(*finding.address)) : Json()},
          {"block", finding.block ? range_json(*finding.block) : Json()},
          {"segment", finding.segment ? range_json(*finding.segment) : Json()},
          {"offset", or_null(finding.offset)},
          {"stacks",
           {{"use", stack_json(dictionary, finding.use)},
            {"free", stack_json(dictionary, finding.free)},
            {"alloc", stack_json(dictionary, finding.alloc)}}},
          {"related", related},
          {"confirms", cause != nullptr ? Json(cause->site.seq) : Json()}};
}

Json process_json(const ProcessReport& process) {
  const Header& header = process.header();
  const Summary& summary = process.model().summary;
  Json json = {{"rank", or_null(header.rank)},
               {"restart", header.restart},
               {"pid", header.pid},
               {"host", header.host},
               {"program", header.program},
               {"verdict", name_of(process.judgement.verdict)},
               {"evidence", process.judgement.evidence},
               {"exit_status", or_null(summary.exit_status)},
               {"ending", process.ending()},
               {"running", process.is_running},
               {"events", summary.last.seq},
               {"events_read", process.replay->events},
               {"calls", summary.api_calls},
               {"launches", summary.launches},
               {"launches_decoded", summary.launches - std::min(summary.launches, summary.opaque_launches)},
               {"tensors", summary.tensors},
               {"blocks", summary.blocks},
               {"guarded_blocks", summary.guarded_blocks},
               {"guarded_tensors", summary.guarded_tensors},
               {"signal", nullptr},
               {"suppressed", process.suppressed},
               {"runtimes", summary.runtimes},
               {"notices", summary.notices},
               {"devices", Json::array()},
               {"open_calls", Json::array()},
               {"slow_allocations", Json::array()}};
  json["environment"] = Json::object();
  for (const auto& [label, text] : process.setup().description()) json["environment"][label] = text;
  if (const Crash* crash = process.crash()) {
    json["signal"] = {{"name", crash->signal.name.text()},
                      {"address", crash->signal.address ? Json(hex(*crash->signal.address)) : Json()},
                      {"stack", stack_json(process.dictionary(), crash->site.stack)}};
  }
  for (const Device& device : summary.devices) {
    json["devices"].push_back({{"index", device.index},
                               {"name", device.info.name},
                               {"capacity", device.info.capacity},
                               {"peak", device.used.peak},
                               {"apu", device.info.apu},
                               {"redirect", device.info.redirect},
                               {"reason", device.info.reason},
                               {"peak_redirected", device.redirected.peak}});
  }
  for (const OpenCall& call : process.open_calls()) {
    json["open_calls"].push_back({{"api", call.site.api.text()},
                                  {"tid", call.caller.tid},
                                  {"stack", stack_json(process.dictionary(), call.site.stack)}});
  }
  for (const SlowAllocation& slow : summary.slow_allocations) {
    json["slow_allocations"].push_back({{"api", slow.site.api.text()},
                                        {"size", slow.size},
                                        {"duration_ns", slow.duration},
                                        {"stack", stack_json(process.dictionary(), slow.site.stack)}});
  }
  return json;
}

}  // namespace

Json range_json(Range range) { return {{"address", hex(range.address)}, {"size", range.size}}; }

Json stack_json(const Dictionary& dictionary, StackId stack) {
  Json frames = Json::array();
  for (const Place& place : places_of(dictionary, stack)) {
    frames.push_back({{"function", place.source.function},
                      {"file", place.source.file},
                      {"line", place.source.line},
                      {"module", place.module},
                      {"offset", hex(place.offset)},
                      {"python", place.python},
                      {"own", !place.is_plumbing()}});
  }
  return frames;
}

Json report_json(const Report& report) {
  Json findings = Json::array();
  report.each_finding([&](const ProcessReport& process, const Finding& finding) {
    findings.push_back(finding_json(finding, process));
  });
  Json processes = Json::array();
  for (const ProcessReport& process : report.processes) processes.push_back(process_json(process));
  return {{"verdict", name_of(report.judgement.verdict)},
          {"evidence", report.judgement.evidence},
          {"findings", findings},
          {"processes", processes},
          {"coverage", report.coverage()},
          {"next", report.next_step()},
          {"remarks", report.remarks},
          {"problems", report.problems}};
}

}  // namespace hipsentry
