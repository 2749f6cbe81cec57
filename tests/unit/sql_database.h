#pragma once

#include <doctest/doctest.h>
#include <libpq-fe.h>
#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "proxy/sql/analysis.h"
#include "proxy/sql/parser_thread.h"
#include "proxy/sql/scan.h"

namespace pgfan::sql::test {

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

// A superuser's connection to the server of PGFAN_TEST_DSN. Errors are thrown.
class Connection {
 public:
  explicit Connection(const std::string& database = "") {
    const char* const dsn = std::getenv("PGFAN_TEST_DSN");  // NOLINT(concurrency-mt-unsafe)
    if (dsn == nullptr) throw std::runtime_error("PGFAN_TEST_DSN is not set");
    const std::array<const char*, 4> keys = {"dbname", "dbname", "options", nullptr};
    const std::array<const char*, 4> values = {dsn, database.c_str(),
                                               "-c client_min_messages=error", nullptr};
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
    if (PQstatus(get()) != CONNECTION_OK) throw std::runtime_error(PQerrorMessage(get()));
  }

  [[nodiscard]] PGconn* get() const { return connection_.get(); }
  [[nodiscard]] int version() const { return PQserverVersion(get()) / 10000; }

  Result exec(const std::string& sql) const { return checked(PQexec(get(), sql.c_str())); }

  protocol::Rows query(const protocol::Command& command) const {
    std::vector<const char*> values;
    values.reserve(command.parameters.size());
    for (const std::string& parameter : command.parameters) values.push_back(parameter.c_str());
    const Result result =
        checked(PQexecParams(get(), command.sql.c_str(), static_cast<int>(values.size()), nullptr,
                             values.data(), nullptr, nullptr, 0));
    protocol::Rows rows(static_cast<size_t>(PQntuples(result.get())));
    for (int i = 0; protocol::Row & row : rows) {
      for (int column = 0; column < PQnfields(result.get()); ++column) {
        row.emplace_back();
        if (PQgetisnull(result.get(), i, column) == 0) {
          row.back() = PQgetvalue(result.get(), i, column);
        }
      }
      ++i;
    }
    return rows;
  }

  [[nodiscard]] std::string value(const protocol::Command& command) const {
    return query(command).at(0).at(0).value_or("NULL");
  }

 private:
  Result checked(PGresult* raw) const {
    Result result(raw, PQclear);
    if (PQresultStatus(raw) == PGRES_FATAL_ERROR) throw std::runtime_error(PQerrorMessage(get()));
    return result;
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
};

// Runs the job on a parser's stack, and waits for it.
inline void on_parser_stack(const std::function<void()>& job) {
  std::exception_ptr failure;
  ParserThread().submit([&] {
    try {
      job();
    } catch (...) {
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

// A database of its own, which is analysed as a role that has no privilege.
class Database {
 public:
  explicit Database(const std::string& schema) {
    server_.exec("DROP DATABASE IF EXISTS " + name_ + " WITH (FORCE)");
    server_.exec("CREATE DATABASE " + name_ + " TEMPLATE template0 ENCODING 'UTF8'");
    owner_ = std::make_unique<Connection>(name_);
    analyst_ = std::make_unique<Connection>(name_);
    owner_->exec(schema);
    analyst_->exec("SET ROLE pg_signal_backend; SET search_path = public, pg_catalog");
  }
  ~Database() {
    PQclear(PQexec(server_.get(), ("DROP DATABASE " + name_ + " WITH (FORCE)").c_str()));
  }
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Connection& owner() const { return *owner_; }
  [[nodiscard]] const Connection& analyst() const { return *analyst_; }
  // Of the last analysis.
  [[nodiscard]] int queries() const { return queries_; }

  // One for each statement of the text.
  std::vector<Verdict> verdicts(const std::string& text,
                                const std::vector<std::string>& safe = {}) {
    const std::vector<Scanned>* const statements = scanner_.scan(text, {});
    if (statements == nullptr) throw std::runtime_error("cannot scan " + text.substr(0, 100));
    std::vector<std::string> shapes;
    for (const Scanned& statement : *statements) shapes.emplace_back(statement.shape);
    Analysis analysis(shapes, safe);
    queries_ = 0;
    on_parser_stack([&] {
      protocol::Rows rows;
      while (const std::optional<protocol::Command> command = analysis.step(rows)) {
        analyst_->exec("BEGIN READ ONLY; " + std::string(kCatalogPreamble));
        rows = analyst_->query(*command);
        analyst_->exec("COMMIT");
        ++queries_;
      }
    });
    return analysis.take_verdicts();
  }

  Verdict verdict(const std::string& statement, const std::vector<std::string>& safe = {}) {
    return verdicts(statement, safe).at(0);
  }

  [[nodiscard]] bool holds(const Stamp& stamp) const {
    return analyst_->value(stamp_query(stamp)) == "t";
  }

 private:
  std::string name_ = "pgfan_sql_" + std::to_string(getpid());
  Connection server_;
  std::unique_ptr<Connection> owner_;
  std::unique_ptr<Connection> analyst_;
  Scanner scanner_;
  int queries_ = 0;
};

}  // namespace pgfan::sql::test
