#include <libpq-fe.h>

#include <array>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>

namespace {

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

constexpr std::array kQueries{
    "select id, name, amount from users where account_id = $1 order by id",
    "select id, name, amount from apps where account_id = $1 order by id",
    "select id, name, amount from invoices where account_id = $1 order by id",
};

Result expect(PGconn* conn, PGresult* raw, ExecStatusType status) {
  Result result(raw, PQclear);
  if (PQresultStatus(raw) != status) {
    throw std::runtime_error(PQerrorMessage(conn));
  }
  return result;
}

void command(PGconn* conn, const std::string& sql) {
  expect(conn, PQexec(conn, sql.c_str()), PGRES_COMMAND_OK);
}

std::string values(PGconn* conn, PGresult* raw) {
  const Result result = expect(conn, raw, PGRES_TUPLES_OK);
  std::string text;
  for (int row = 0; row < PQntuples(raw); ++row) {
    for (int column = 0; column < PQnfields(raw); ++column) {
      text.append(PQgetvalue(raw, row, column)).append("|");
    }
  }
  return text;
}

std::string read_pipeline(PGconn* conn) {
  std::string text;
  for (size_t i = 0; i < kQueries.size(); ++i) {
    text += values(conn, PQgetResult(conn));
    PQgetResult(conn);  // The null that ends each statement's results.
  }
  expect(conn, PQgetResult(conn), PGRES_PIPELINE_SYNC);
  PQexitPipelineMode(conn);
  return text;
}

std::string pipeline(PGconn* conn, const char* account) {
  PQenterPipelineMode(conn);
  for (const char* query : kQueries) {
    PQsendQueryParams(conn, query, 1, nullptr, &account, nullptr, nullptr, 0);
  }
  PQpipelineSync(conn);
  return read_pipeline(conn);
}

std::string name_of(size_t query) {
  return "read" + std::to_string(query);
}

std::string named(PGconn* conn, const char* account) {
  PQenterPipelineMode(conn);
  for (size_t i = 0; i < kQueries.size(); ++i) {
    PQsendQueryPrepared(conn, name_of(i).c_str(), 1, &account, nullptr, nullptr, 0);
  }
  PQpipelineSync(conn);
  return read_pipeline(conn);
}

std::string perform(PGconn* conn, const std::string& action, const std::string& account) {
  const char* value = account.c_str();
  std::string text;
  if (action == "pipeline") {
    text = pipeline(conn, value);
  } else if (action == "named") {
    text = named(conn, value);
  } else if (action == "transaction") {
    command(conn, "begin isolation level repeatable read");
    text = named(conn, value);
    command(conn, "commit");
  } else if (action == "after_write") {
    command(conn, "begin; update items set name = 'changed' where account_id = " + account);
    text = pipeline(conn, value);
    command(conn, "rollback");
  } else if (action == "sequential") {
    for (const char* query : kQueries) {
      text += values(conn, PQexecParams(conn, query, 1, nullptr, &value, nullptr, nullptr, 0));
    }
  } else if (action == "prepared") {
    text = values(conn, PQexec(conn, "select name from pg_prepared_statements"));
  } else {
    throw std::runtime_error("unknown action " + action);
  }
  return text;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    throw std::runtime_error("usage: libpq_client URL");
  }
  const std::unique_ptr<PGconn, decltype(&PQfinish)> owner(PQconnectdb(argv[1]), PQfinish);
  PGconn* conn = owner.get();
  for (size_t i = 0; i < kQueries.size(); ++i) {
    expect(conn, PQprepare(conn, name_of(i).c_str(), kQueries.at(i), 0, nullptr), PGRES_COMMAND_OK);
  }
  for (std::string action, account; std::cin >> action >> account;) {
    std::cout << '"' + perform(conn, action, account) + "\"\n" << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
