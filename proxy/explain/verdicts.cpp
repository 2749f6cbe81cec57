#include "proxy/explain/verdicts.h"

#include <libpq-fe.h>

#include <future>
#include <stdexcept>

#include "pool/upstream.h"
#include "proxy/sql/analysis.h"
#include "proxy/sql/parser_thread.h"

namespace pgfan::explain {
namespace {

class Connection {
 public:
  explicit Connection(const pool::Upstream& upstream) : upstream_(upstream.description()) {
    // The connection string, coming last, overrides the others.
    const std::array<const char*, 4> keys = {"connect_timeout", "fallback_application_name",
                                             "dbname", nullptr};
    const std::array<const char*, 4> values = {"10", "pgfan explain",
                                               upstream.connection_string().c_str(), nullptr};
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
    if (PQstatus(connection_.get()) != CONNECTION_OK) fail("cannot connect to ");
  }

  protocol::Rows run(const protocol::Command& command) {
    std::vector<const char*> values;
    values.reserve(command.parameters.size());
    for (const std::string& parameter : command.parameters) values.push_back(parameter.c_str());
    const std::unique_ptr<PGresult, decltype(&PQclear)> result(
        PQexecParams(connection_.get(), command.sql.c_str(), static_cast<int>(values.size()),
                     nullptr, values.data(), nullptr, nullptr, 0),
        PQclear);
    if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) fail("cannot read the catalog of ");

    protocol::Rows rows;
    for (int index = 0; index < PQntuples(result.get()); ++index) {
      protocol::Row& row = rows.emplace_back();
      for (int column = 0; column < PQnfields(result.get()); ++column) {
        std::optional<std::string>& value = row.emplace_back();
        if (PQgetisnull(result.get(), index, column) == 0) {
          value = PQgetvalue(result.get(), index, column);
        }
      }
    }
    return rows;
  }

 private:
  [[noreturn]] void fail(const std::string& what) const {
    const std::string cause = PQerrorMessage(connection_.get());
    throw std::runtime_error(what + upstream_ + ": " + cause.substr(0, cause.find('\n')));
  }

  std::string upstream_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
};

}  // namespace

std::vector<sql::Verdict> fetch_verdicts(const config::Config& config,
                                         std::vector<std::string> shapes) {
  Connection connection(*config.upstream);
  connection.run({"BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY"});
  connection.run({std::string(sql::kCatalogPreamble)});

  std::packaged_task<std::vector<sql::Verdict>()> analyse([&] {
    sql::Analysis analysis(std::move(shapes), config.safe_functions);
    protocol::Rows rows;
    while (const std::optional<protocol::Command> query = analysis.step(rows)) {
      rows = connection.run(*query);
    }
    return analysis.take_verdicts();
  });
  auto verdicts = analyse.get_future();
  sql::ParserThread().submit(std::ref(analyse));
  return verdicts.get();
}

}  // namespace pgfan::explain
