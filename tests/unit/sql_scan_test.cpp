#include <doctest/doctest.h>
#include <pg_query.h>

#include <random>

#include "proxy/sql/analysis.h"
#include "proxy/sql/parser_thread.h"
#include "proxy/sql/scan.h"

namespace pgfan::sql {
namespace {

using Names = std::vector<std::string>;

// The statements' shapes, joined by "|".
std::string shapes(std::string_view text, Dialect dialect = {}) {
  Scanner scanner;
  const std::vector<Scanned>* const statements = scanner.scan(text, dialect);
  if (statements == nullptr) return "unsure";
  std::string joined;
  for (const Scanned& statement : *statements) {
    joined += (joined.empty() ? "" : "|") + std::string(statement.shape);
  }
  return joined;
}

// Its shape is gone with the scanner.
Scanned first(std::string_view text) {
  Scanner scanner;
  const std::vector<Scanned>* const statements = scanner.scan(text, {});
  REQUIRE(statements != nullptr);
  return statements->at(0);
}

TEST_CASE("sql: shapes drop what cannot change the verdict") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {" ;; select\n 42, 1.5e-3, .5 from t_2023 ; ; table \"a;\"\"b\"",
       "select 1, 1, 1 from t_2023|table \"a;\"\"b\""},
      {"select array[values (1), (2), (3)]", "select array[values (1)]"},
      {"select/* a /* ; */ ' */1+-- ;\n2", "select 1+ 1"},
      {R"(select 'a'';', E'\';', U&'\0061', x'f', n'a', $$;$$, $q$ $$ $q$, a$b$)",
       "select '', '', '', '', '', '', '', a$b$"},
      {"select e'a' -- ;\n '\\';', 'b' 'c'", "select '', '' ''"},
      {"select u&$$a$$, date'x', 1 where.5<a", "select u& '', date '', 1 where 1<a"},
      {"select a in (1, -2, 'c', $4, null), array[1, 2], f(1, 2), (1, 2)",
       "select a in (1), array[1], f(1, 1), (1, 1)"},
      {"select a in ($1::int, $2::int, $3::d, f(1), 2, 1 - 1)",
       "select a in ($1::int, $3::d, f(1), 1 - 1)"},
      {"select (a, b) in ((1, 2), (3, 4)), s.in(1, 2)", "select (a, b) in ((1, 1)), s.in(1, 1)"},
      {"insert into t values ($1, 'a'), ($2, null), (3, f()), (4, f()), (default, 5) returning "
       "(1), (2)",
       "insert into t values ($1, ''), (1, f()) returning (1), (1)"},
      {"values (current_setting('a.a')), (current_setting('a.b'))",
       "values (current_setting('a.a')), (current_setting('a.b'))"},
      {"select set_config(E'a\\x2eb', 'secret', true), current_setting(lower('x')), pg_sleep(0.25)",
       "select set_config('a.b', '', true), current_setting(lower('')), pg_sleep(0.25)"},
      {"set app.key = secret; set search_path to \"a\", b; alter role r password 'secret'",
       "set app.key = ''|set search_path to '', ''|alter role r password ''"},
      {"do $$ begin null; end $$", "do $$ begin null; end $$"},
      {"create rule r as on insert to t do (notify a; notify b)",
       "create rule r as on insert to t do (notify a; notify b)"},
      {"-- nothing", ""},
  };
  for (const auto& [text, shape] : cases) CHECK(shapes(text) == shape);
  CHECK(first(" /* a */ select /* b */ 1 -- c\n; select 2").text == "select /* b */ 1");
}

TEST_CASE("sql: the scanner says when it is unsure") {
  for (const std::string text : {"select 'a",
                                 "select e'a\\'",
                                 "select \"a",
                                 "select \"\"",
                                 "select /* /* */",
                                 "select $a$ $b$",
                                 "select (1",
                                 "select 1)",
                                 "select (1]",
                                 "select 0x1f",
                                 "select 1_000",
                                 "select 1e",
                                 "select $1a",
                                 "select $",
                                 "select\v1",
                                 "select '\xff'",
                                 "select '\xed\xa0\x80'",
                                 "select 1 -- \xc3",
                                 "select u&\"a\"",
                                 "select u&'!0061' uescape '!'",
                                 "create function f() begin atomic select 1; end"}) {
    CAPTURE(text);
    CHECK(shapes(text) == "unsure");
  }
  CHECK(shapes(std::string_view("select 1234\0 + 567890", 21)) == "unsure");
  CHECK(shapes("select 'é€😀'") == "select ''");
  CHECK(shapes("select 'é'", {.utf8 = false}) == "unsure");
  CHECK(shapes("select 'a\\'; --'", {.standard_strings = false}) == "unsure");
  CHECK(shapes("select 'a', e'\\''", {.standard_strings = false}) == "select '', ''");
  const size_t deep = Scanner::kMaxNesting + 1;
  CHECK(shapes(std::string(deep, '(') + std::string(deep, ')')) == "unsure");
}

TEST_CASE("sql: the first words give the lead") {
  const std::vector<std::pair<Lead, Names>> cases = {
      {Lead::query, {"SELECT 1", "(select 1)", "with a as (select) table a", "values (1)"}},
      {Lead::modify, {"insert into t values (1)", "Update t set a = 1", "delete from t"}},
      {Lead::set,
       {"set a.b = 1", "set local.b = 1", "set session timezone to 'UTC'", "set role r",
        "set session authorization r", "set time zone local"}},
      {Lead::begin, {"begin", "start transaction"}},
      {Lead::transaction_end, {"commit", "end", "rollback to a", "savepoint a", "release a"}},
      {Lead::copy, {"copy t to stdout"}},
      {Lead::other,
       {"set local a.b = 1", "set transaction read only", "set session transaction read only",
        "set constraints all deferred", "set names 'utf8'", "set session \"Client_Encoding\" = a",
        "set standard_conforming_strings = off", "set statement_timeout = 1", "reset a",
        "commit prepared 'a'", "prepare transaction 'a'", "deallocate all",
        "deallocate prepare all", "explain select 1 as execute from t",
        "create table t as select 1 as execute from u"}},
  };
  for (const auto& [lead, texts] : cases) {
    for (const std::string& text : texts) {
      CAPTURE(text);
      CHECK(first(text).lead == lead);
    }
  }
  const std::vector<std::tuple<std::string, Lead, std::string>> named = {
      {"prepare Plan (int) as select $1", Lead::prepare, "plan"},
      {R"(execute "A""b" (1))", Lead::execute, "A\"b"},
      {"explain (analyze, format json) execute p", Lead::execute, "p"},
      {"explain analyze create temp table t (a) as execute p", Lead::execute, "p"},
      {"deallocate prepare \"all\"", Lead::deallocate, "all"},
      {"deallocate prepare", Lead::deallocate, "prepare"},
      {"execute " + std::string(62, 'a') + "é", Lead::execute, std::string(62, 'a')},
  };
  for (const auto& [text, lead, name] : named) {
    CHECK(first(text).lead == lead);
    CHECK(first(text).prepared_name == name);
  }
  CHECK(first("SET LOCAL \"App\".Tenant TO 1").settings_named == Names{"app.tenant"});
  CHECK(first("reset app.a").settings_named == Names{"app.a"});
  CHECK(first("select set_config('A.b', '', false), set_config('timezone', 'c.d', false)")
            .settings_named == Names{"a.b"});
}

TEST_CASE("sql: marks carry what the shape has lost") {
  for (const std::string literal :
       {"'now'", "' Today 10:00'", "$$tomorrow$$", "'yester'\n'day'", R"(e'\156\x6f\u0077')",
        R"(u&'\006eo\+000077')", "'[now,)'", R"(e'\556ow')", R"('{n\ow}')", R"('("n"ow)')",
        R"('{"at": "\u006eow"}')"}) {
    CAPTURE(literal);
    CHECK(first("select a in (1, " + literal + ")").marks.clock_literal);
  }
  CHECK_FALSE(first("select 'unknown', 'snow', now()").marks.clock_literal);
  CHECK(names_clock("NOW"));
  CHECK_FALSE(names_clock("nowhere"));
  CHECK(first("select '01/02/03'").marks.date_literal);
  CHECK(first("select '-1 day 2 hours'").marks.date_literal);
  CHECK_FALSE(first("select 'paid', 5, interval '7 days'").marks.date_literal);
  CHECK(first("select 1 in (1, $1)").marks.parameters);
  CHECK_FALSE(first("select '$1', a$1").marks.parameters);
  for (const std::string& text :
       Names{"select Current_Query()", "select \"statement_timestamp\"()",
             "do 'begin perform current_query(); end'", "select " + std::string(64, 'a')}) {
    CHECK(first(text).marks.needs_whole_query);
  }
  CHECK_FALSE(first("select " + std::string(63, 'a')).marks.needs_whole_query);
  CHECK(first("table pg_catalog.pg_prepared_statements").marks.lists_prepared);
}

TEST_CASE("sql: display and constants") {
  CHECK(display("select pg_sleep(2), current_setting('a.b'), $1") ==
        "select pg_sleep(?), current_setting(?), $1");
  CHECK(display("do $$ secret $$") == "do ?");
  CHECK(display("select 'secret") == "select ?");
  std::string wide = "select ";
  for (int i = 0; i < 300; ++i) wide += "€";
  CHECK(display(wide) == wide.substr(0, 397) + "...");
  CHECK(constants("select -1.5, /* 2 */ E'a', $1, t1, $$b$$", {}) ==
        std::vector<std::string_view>{"1.5", "E'a'", "$$b$$"});
}

TEST_CASE("sql: parses_as holds for every server version") {
  CHECK(parses_as("select 1;; select 2;", 2));
  CHECK_FALSE(parses_as("select 1; select 2", 1));
  CHECK_FALSE(parses_as("select 1; selec 2", 2));
  CHECK_FALSE(parses_as("select 1 from t system_user", 1));
  CHECK(parses_as("select " + std::string(kShortText - 8, '+') + "1", 1));
}

TEST_CASE("sql: text on which the server's lexer takes quadratic time is not parsed") {
  const auto nested = [](size_t depth) {
    std::string opening;
    std::string closing;
    for (size_t i = 0; i < depth; ++i) {
      opening += "/*";
      closing += "*/";
    }
    return "select 1 " + opening + " " + closing;
  };
  CHECK(parses_as(nested(100), 1));
  CHECK_FALSE(parses_as(nested(10'000), 1));
}

TEST_CASE("sql: the scanner splits as the server's grammar does") {
  const Names pieces = {"'",
                        "''",
                        "'a'",
                        "e'",
                        "\\",
                        "\\'",
                        "\"",
                        "\"a\"",
                        "$$",
                        "$a$",
                        "$1",
                        "--",
                        "\n",
                        "\r",
                        "/*",
                        "*/",
                        " ",
                        ",",
                        "+",
                        "-",
                        "*",
                        "/",
                        "1",
                        ".",
                        "e",
                        "a",
                        "u&",
                        "(",
                        ")",
                        "é",
                        ";",
                        "b'",
                        ";select ",
                        ";select ",
                        " in (1,",
                        "::a",
                        ";values (1),(",
                        "1)"};
  std::mt19937 random(7);  // NOLINT(cert-msc*)
  Scanner scanner;
  int compared = 0;
  for (int round = 0; round < 60'000; ++round) {
    std::string text = "select ";
    for (auto count = random() % 9; count > 0; --count) text += pieces[random() % pieces.size()];
    CAPTURE(text);
    const std::vector<Scanned>* const statements = scanner.scan(text, {});
    const PgQuerySplitResult split = pg_query_split_with_parser(text.c_str());
    if (statements != nullptr && split.error == nullptr) {
      ++compared;
      REQUIRE(statements->size() == split.n_stmts);
      for (int i = 0; const Scanned& statement : *statements) {
        const PgQuerySplitStmt& theirs = *split.stmts[i++];
        const auto start = statement.text.data() - text.data();
        REQUIRE(start >= theirs.stmt_location);
        REQUIRE(start + std::ssize(statement.text) <= theirs.stmt_location + theirs.stmt_len);
        REQUIRE(parses_as(statement.text, 1));
        REQUIRE(parses_as(statement.shape, 1));
      }
    }
    pg_query_free_split_result(split);
  }
  CHECK(compared > 10'000);
}

TEST_CASE("sql: a parser thread finishes its jobs in order") {
  std::vector<int> order;
  {
    ParserThread thread;
    for (int i = 0; i < 3; ++i) thread.submit([&order, i] { order.push_back(i); });
  }
  CHECK(order == std::vector{0, 1, 2});
}

}  // namespace
}  // namespace pgfan::sql
