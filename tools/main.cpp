// The command line.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "tools/commands/commands.h"
#include "tracer/base/text.h"
#include "tracer/system/options.h"

namespace hipsentry {
namespace {

constexpr const char* kPathHelp =
    "A run's folder or an archive of it, a file of a trace, or a log; - is standard input.";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "hipsentry " HIPSENTRY_VERSION);
    app_.require_subcommand(0, 1);
    add_run();
    add_reports();
    add_memory_and_events();
    add_explain();
    add_conversions();
    add_doctor();
    add_symbolize();
  }

  int perform(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& mistake) {
      throw BadInput(explain_mistake(mistake));
    }
    if (app_.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app_.help());
      return kExitCouldNot;
    }
    return actions_.at(app_.get_subcommands().front())();
  }

 private:
  CLI::App* add(const std::string& name, const std::string& help, std::function<int()> action) {
    CLI::App* command = app_.add_subcommand(name, help);
    actions_[command] = std::move(action);
    return command;
  }

  static void add_output_flags(CLI::App* command, OutputArguments& output) {
    command->add_flag("--json", output.json, "Print one JSON object instead of text.");
    command->add_flag("--full-stacks", output.full_stacks, "Show every frame, not only the program's own.");
  }

  static void add_notes_flag(CLI::App* command, OutputArguments& output) {
    command->add_flag("--notes", output.notes, "Show the notes, and all that was not checked.");
  }

  static void add_known_bugs(CLI::App* command, std::string& path) {
    command->add_option("--known-bugs", path, "JSON file of further known bugs to match.")
        ->type_name("FILE")
        ->envname("HIPSENTRY_KNOWN_BUGS");
  }

  void add_run() {
    CLI::App* command =
        add("run", "Run a command under the checker, and report at the end.", [this] { return run_command(run_); });
    for (const OptionSpec& spec : option_specs()) {
      const std::string flag(spec.flag);
      if (spec.value.empty()) {
        command->add_flag_callback(
            "--" + flag, [&value = run_.options[flag]] { value = "1"; }, std::string(spec.help));
        continue;
      }
      command->add_option((flag == "output" ? "-o,--" : "--") + flag, run_.options[flag], std::string(spec.help))
          ->type_name(std::string(spec.value));
    }
    add_notes_flag(command, run_.output);
    add_output_flags(command, run_.output);
    command->add_option("COMMAND", run_.command, "The program and its arguments, after --.")->required();
    command->positionals_at_end();
  }

  void add_reports() {
    CLI::App* report = add("report", "Give the verdict and the findings of a run, with all ranks merged.",
                           [this] { return report_command(report_); });
    CLI::App* replay =
        add("replay", "Run a trace's events through the checker again.", [this] { return replay_command(report_); });
    replay->add_option("--until", report_.until, "Stop after the event with this sequence number.")
        ->type_name("SEQ")
        ->check(CLI::NonNegativeNumber);
    CLI::Option* execute = replay->add_flag(
        "--execute", report_.execute, "Also make the calls again on a HIP runtime, and say where results differ.");
    replay->add_option("--runtime", report_.runtime, "The libamdhip64 to use, if not the installed one.")
        ->type_name("FILE")
        ->needs(execute);
    for (CLI::App* command : {report, replay}) {
      command->add_option("PATH", report_.paths, kPathHelp)->required();
      command->add_option("--suppress", report_.suppress, "JSON file of findings to leave out.")->type_name("FILE");
      command->add_flag("--all-runs", report_.all_runs, "Include earlier runs that wrote to the same folder.");
      command->add_option("--rank", report_.rank, "Take only this rank.");
      command->add_option("--fail-on", report_.fail_on, "Kinds, severities or verdicts that make the exit code 1.")
          ->type_name("LIST")
          ->envname("HIPSENTRY_FAIL_ON");
      command
          ->add_option("--gen-suppressions", report_.gen_suppressions, "Write rules that would suppress the findings.")
          ->type_name("FILE");
      add_known_bugs(command, report_.known_bugs);
      add_notes_flag(command, report_.output);
      add_output_flags(command, report_.output);
    }
  }

  void add_memory_and_events() {
    CLI::App* memory =
        add("memory", "Show who holds the GPU's memory, and what grows.", [this] { return memory_command(memory_); });
    memory->add_option("PATH", memory_.path, kPathHelp)->required();
    memory->add_flag("--watch", memory_.watch, "Show it again every two seconds, until the program has ended.");
    memory->add_option("--against", memory_.against, "Compare with this earlier run.")->type_name("PATH");
    memory->add_option("--rank", memory_.rank, "Take only this rank.");
    memory->add_flag("--json", memory_.json, "Print one JSON object instead of text.");

    CLI::App* events =
        add("events", "Show the last calls, with their source lines.", [this] { return events_command(events_); });
    events->add_option("PATH", events_.path, kPathHelp)->required();
    events->add_option("--last", events_.last, "How many of each process (default 50).")->check(CLI::Range(1, 1000000));
    events->add_option("--rank", events_.rank, "Take only this rank.");
    events->add_flag("--json", events_.json, "Print one JSON object instead of text.");
  }

  void add_explain() {
    CLI::App* command =
        add("explain", "Give the history of an address and its page.", [this] { return explain_command(explain_); });
    command->add_option("PATH", explain_.path, kPathHelp)->required();
    command->add_option("ADDRESS", explain_.address, "In hex, as the fault message has it.")->required();
    add_output_flags(command, explain_.output);
  }

  void add_conversions() {
    CLI::App* repro = add("repro", "Write the smallest HIP program that shows a finding.",
                          [this] { return repro_command(convert_); });
    CLI::App* importer =
        add("import", "Make a trace from other tools' logs.", [this] { return import_command(convert_); });
    CLI::App* exporter = add("export", "Write a run for a viewer.", [this] { return export_command(convert_); });
    importer->add_option("LOG", convert_.paths, "The logs of one run; - is standard input.")->required();
    importer->add_option("-o,--output", convert_.output, "Folder for the trace.")->type_name("DIR")->required();
    repro->add_option("--finding", convert_.finding, "Which of the report's findings, counting from 1 (default 1).")
        ->check(CLI::Range(1, 1000000));
    exporter->add_option("--format", convert_.format, "Which viewer; markdown is a bug report.")
        ->check(CLI::IsMember({"perfetto", "torch-snapshot", "html", "markdown", "sarif"}))
        ->required();
    for (CLI::App* command : {importer, exporter}) add_known_bugs(command, convert_.known_bugs);
    for (CLI::App* command : {repro, exporter}) {
      command->add_option("PATH", convert_.paths, kPathHelp)->required();
      command->add_option("-o,--output", convert_.output, "File to write; - is standard output.")
          ->type_name("FILE")
          ->required();
      command->add_option("--rank", convert_.rank, "Take only this rank.");
    }
  }

  void add_doctor() {
    CLI::App* command = add("doctor", "Show this machine's GPU set-up, and what to change.",
                            [this] { return doctor_command(doctor_); });
    command->add_option("--system-root", doctor_.system_root, "Where to find /proc, /sys, /dev and the libraries.")
        ->check(CLI::ExistingDirectory);
    command->add_option("PROGRAM", doctor_.programs, "Programs or libraries whose GPU code must fit this machine.")
        ->check(CLI::ExistingFile);
    CLI::Option* self_test = command->add_flag("--self-test", doctor_.self_test,
                                               "Also run a few planted bugs on the GPU, and say which were caught.");
    command->add_flag("--no-fault", doctor_.no_fault, "Leave out the bug that makes the GPU fault.")->needs(self_test);
    command->add_option("--runtime", doctor_.runtime, "The libamdhip64 to use, if not the installed one.")
        ->check(CLI::ExistingFile)
        ->needs(self_test);
    command->add_option("--planted", doctor_.planted)->group("");
    command->add_option("--planted-twin", doctor_.planted_twin)->group("");
    add_known_bugs(command, doctor_.known_bugs);
    command->add_flag("--json", doctor_.json, "Print one JSON object instead of text.");
  }

  void add_symbolize() {
    add("symbolize", "Store functions and lines beside a trace, so that it can be read on another machine.", [this] {
      return symbolize_command(paths_);
    })->add_option("PATH", paths_, "A run's folder, or a file of a trace.");
  }

  std::string explain_mistake(const CLI::ParseError& mistake) {
    const CLI::App* command = app_.get_subcommands().empty() ? &app_ : app_.get_subcommands().front();
    const std::vector<std::string> extras = app_.remaining(true);
    const auto unknown =
        std::find_if(extras.begin(), extras.end(), [](const std::string& word) { return word != "--"; });
    if (unknown == extras.end())
      return fmt::format("{}; see hipsentry {}--help", mistake.what(),
                         command == &app_ ? "" : command->get_name() + " ");
    std::vector<std::string> valid;
    for (const CLI::App* subcommand : command->get_subcommands({})) valid.push_back(subcommand->get_name());
    if (command == &app_)
      return fmt::format("'{}' is not a command; the commands are {}", *unknown, fmt::join(valid, ", "));
    for (const CLI::Option* option : command->get_options()) {
      if (option->nonpositional() && !option->get_group().empty()) valid.push_back(option->get_name());
    }
    return fmt::format("'{}' is not an option of {}; its options are {}", *unknown, command->get_name(),
                       fmt::join(valid, ", "));
  }

  CLI::App app_{"A flight recorder and memory checker for HIP programs.", "hipsentry"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  RunArguments run_;
  ReportArguments report_;
  MemoryArguments memory_;
  EventsArguments events_;
  ExplainArguments explain_;
  ConvertArguments convert_;
  DoctorArguments doctor_;
  std::vector<std::string> paths_;
};

}  // namespace
}  // namespace hipsentry

int main(int argc, char** argv) {
  try {
    const int code = hipsentry::CommandLine().perform(argc, argv);
    if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "cannot write the output");
    return code;
  } catch (const std::bad_alloc&) {
    std::fputs("hipsentry: this machine has no memory left for reading the trace; --rank reads one process alone\n",
               stderr);
    return hipsentry::kExitCouldNot;
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "hipsentry: %s\n", hipsentry::printable(problem.what()).c_str());
    return hipsentry::kExitCouldNot;
  }
}
