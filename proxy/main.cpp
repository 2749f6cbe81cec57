#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <iostream>

#include "pool/text_file.h"
#include "pool/upstream.h"
#include "proxy/config/load.h"
#include "proxy/explain/explain.h"
#include "proxy/server/server.h"

namespace {

using namespace pgfan;

constexpr int kUsageError = 2;
constexpr auto kFooter = R"(Examples:
  pgfan --upstream postgres://app@db.internal/app     then connect to 127.0.0.1:6432
  pgfan --config pgfan.toml --check
  pgfan explain --config pgfan.toml page.sql

Environment:
  PGFAN_UPSTREAM        the connection string; outranks the file, not --upstream
  PGFAN_UPSTREAM_FILE   a file that holds it
  PGFAN_PASSWORD_FILE   a file that holds its password; PGPASSWORD and ~/.pgpass work too

SIGHUP reloads the config. SIGTERM lets open transactions finish, then exits.)";

void add_source_options(CLI::App& command, config::Sources& sources) {
  command.add_option("-c,--config", sources.file, "The TOML config file")->type_name("FILE");
  command.add_option("--upstream", sources.upstream, "The server, as a libpq connection string")
      ->type_name("URL");
}

// CLI11's own message repeats the argument, which is most often a URL with a password.
void refuse_extras(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining(true);
  if (extras.empty()) return;
  const std::string& first = extras.front();
  throw CLI::ParseError(first.starts_with('-')
                            ? "unknown option " + first.substr(0, first.find_first_of("=: "))
                            : "unexpected argument; a connection string goes after --upstream, in "
                              "quotes, and a config file after --config",
                        kUsageError);
}

int run(int argc, char** argv) {
  CLI::App app("A PostgreSQL pooler that runs the reads of a batch side by side.", "pgfan");
  config::Sources sources;
  app.allow_extras();
  add_source_options(app, sources);
  app.add_option("--listen", sources.listen,
                 "For clients: host:port or a socket path (127.0.0.1:6432)")
      ->type_name("ADDRESS")
      ->allow_extra_args(false);
  app.add_option("--metrics-listen", sources.metrics_listen,
                 "For metrics and the status page; \"\" for none (127.0.0.1:9432)")
      ->type_name("ADDRESS");
  bool check = false;
  app.add_flag("--check", check, "Check the config without connecting, and exit");
  app.set_version_flag("-V,--version", "pgfan " PGFAN_VERSION);

  CLI::App* explain =
      app.add_subcommand("explain", "Show how a batch would fan out, without running it");
  std::string sql_file = "-";
  add_source_options(*explain, sources);
  explain->add_option("file", sql_file, "The SQL; standard input if absent or -")
      ->type_name("FILE");
  app.footer(kFooter);

  try {
    app.parse(argc, argv);
    refuse_extras(app);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "pgfan: " << error.what() << "\nTry pgfan --help.\n";
    return kUsageError;
  }

  if (check) {
    const std::string upstream = config::load(sources).config->upstream->description();
    std::cout << "config is valid; upstream " << upstream << '\n';
    return EXIT_SUCCESS;
  }
  if (explain->parsed()) {
    pool::check_file_name(sql_file, "explain's argument");
    const auto config = config::load(sources).config;
    const std::string sql = sql_file == "-" ? pool::read_text(std::cin, "standard input")
                                            : pool::read_text_file(sql_file);
    return explain::run(*config, sql, std::cout);
  }
  return server::run(sources);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "pgfan: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
