// Reads libpg_query's JSON. A node is {"Type": {fields}}, except in a field that can hold only one
// type, where the fields stand alone.
#include <set>

#include "proxy/sql/clock.h"
#include "proxy/sql/grammar.h"
#include "proxy/sql/json.h"
#include "proxy/sql/lexer.h"
#include "proxy/sql/literals.h"
#include "proxy/sql/unread.h"
#include "proxy/sql/uses.h"

namespace pgfan::sql {
namespace {

constexpr size_t kMaxJsonDepth = 4096;
// CURSOR_OPT_HOLD
constexpr int64_t kWithHold = 0x20;

struct Name {
  std::string_view schema;
  std::string_view name;
};

Name name_of(const Json& parts) {
  Name result;
  for (const Json& part : parts.items()) result = {result.name, part["String"]["sval"].text()};
  return result;
}

// What name_of_source() gives for syntax such as CAST, whose name is not worked out.
constexpr std::string_view kAnyName;

// Of a function in FROM.
std::string_view name_of_source(const Json& node) {
  if (const Json alias = node["alias"]) return alias["aliasname"].text();
  const Json call = node["functions"].first()["List"]["items"].first()["FuncCall"];
  return call ? name_of(call["funcname"]).name : kAnyName;
}

std::string_view string_constant(const Json& node) {
  const Json cast = node["TypeCast"];
  if (!cast) return node["A_Const"]["sval"]["sval"].text();
  const Json type = cast["typeName"];
  const bool keeps_value = is_one_of(name_of(type["names"]).name, {"text", "varchar"}) &&
                           !type["typmods"] && !type["arrayBounds"];
  return keeps_value ? string_constant(cast["arg"]) : "";
}

// Nodes that do nothing but hold others.
bool is_plain(std::string_view type) {
  return is_one_of(type, {"String",
                          "ResTarget",
                          "SelectStmt",
                          "List",
                          "ParamRef",
                          "BoolExpr",
                          "TypeCast",
                          "A_Star",
                          "A_ArrayExpr",
                          "A_Indices",
                          "BitString",
                          "Boolean",
                          "BooleanTest",
                          "CaseWhen",
                          "CoalesceExpr",
                          "CollateClause",
                          "ColumnDef",
                          "DefElem",
                          "Float",
                          "GroupingFunc",
                          "GroupingSet",
                          "IndexElem",
                          "Integer",
                          "MergeWhenClause",
                          "MinMaxExpr",
                          "MultiAssignRef",
                          "NamedArgExpr",
                          "NullTest",
                          "RangeSubselect",
                          "RangeTableFunc",
                          "RangeTableFuncCol",
                          "RowExpr",
                          "SetToDefault",
                          "WindowDef",
                          "XmlExpr",
                          "XmlSerialize"});
}

// What x may be in x.f, if nothing in FROM has that name.
enum class Variables : uint8_t { rows, any_type };

class TreeReader {
 public:
  TreeReader(Uses& uses, Variables variables)
      : uses_(uses), variables_(variables), first_relation_(uses.relations.size()) {}

  void read(const Json& tree, std::string_view text) {
    for (const Json& statement : tree["stmts"].items()) walk(statement["stmt"]);
    for (size_t i = first_relation_; i < uses_.relations.size(); ++i) {
      RelationUse& use = uses_.relations[i];
      use.optional = use.access == kSelect && with_names_.contains(use.ref.name);
    }
    for (const auto& [owner, field] : fields_) {
      add_field(field, may_be_scalar(owner) ? Notation::value_field : Notation::row_field);
    }
    std::set<int64_t> reached;
    if (!clock_places_.empty()) {
      for (const ClockSite& site : clock_sites(text, {})) {
        reached.insert(site.text.data() - text.data());
      }
    }
    uses_.clock_in_reach = reached == clock_places_;
  }

 private:
  // Any function of one argument can be written as a "column" of a scalar.
  [[nodiscard]] bool may_be_scalar(std::string_view owner) const {
    return scalar_sources_.contains(owner) || scalar_sources_.contains(kAnyName) ||
           (variables_ == Variables::any_type && !source_names_.contains(owner));
  }

  void walk(const Json& value) {
    for (const Json& item : value.items()) walk(item);
    value.for_each_field([this](std::string_view field, const Json& inner) {
      if (field.empty() || field[0] > 'Z') {
        read_field(field, inner);
      } else if (!is_plain(field) && !read_expression(field, inner) && !read_source(field, inner) &&
                 !read_write(field, inner) && !read_utility(field, inner)) {
        field.ends_with("Stmt") ? add_ddl() : uses_.add_unknown_syntax();
        return;
      }
      // LOCK reads none of the tables that it names, and FOR UPDATE OF names aliases.
      if (field != "LockStmt" && field != "LockingClause") walk(inner);
    });
  }

  void read_field(std::string_view field, const Json& value) {
    if (field == "typeName") {
      add_type(value);
    } else if (field == "intoClause" || field == "into") {
      add_ddl();
    } else if (field == "cycle_clause") {
      add_operators({"=", "<>"});
    } else if (field == "relname" || field == "aliasname") {
      source_names_.insert(value.text());
    }
  }

  void add_ddl() {
    // It can run defaults, index expressions and event triggers.
    uses_.give_up(Reason::utility, "changes the schema or the server");
    uses_.effects.ddl = true;
    uses_.effects.changes_session_objects = true;
    uses_.kind = Kind::other;
  }

  // This and the next three return whether they know the type.
  bool read_expression(std::string_view type, const Json& node) {
    if (type == "ColumnRef") {
      const Name column = name_of(node["fields"]);
      if (!column.schema.empty()) fields_.emplace(column.schema, column.name);
    } else if (type == "A_Const") {
      if (names_clock(node["sval"]["sval"].text())) uses_.has_clock_literal = true;
    } else if (type == "FuncCall") {
      add_call(node);
    } else if (type == "A_Expr") {
      if (node["kind"].text().find("BETWEEN") == std::string_view::npos) {
        add_operator(node["name"]);
      } else {
        add_operators({"<", "<=", ">", ">="});
      }
    } else if (type == "SubLink") {
      if (node["testexpr"] && !node["operName"]) add_operators({"="});
      add_operator(node["operName"]);
    } else if (type == "SortBy") {
      add_operator(node["useOp"]);
    } else if (type == "CaseExpr") {
      if (node["arg"]) add_operators({"="});
    } else if (type == "A_Indirection") {
      for (const Json& step : node["indirection"].items()) {
        add_field(step["String"]["sval"].text(), Notation::value_field);
      }
    } else if (type == "SQLValueFunction") {
      read_keyword_function(node);
    } else if (type == "TypeName") {
      add_type(node);
    } else if (type == "CurrentOfExpr") {
      uses_.effects.reads_session = true;
    } else {
      return false;
    }
    return true;
  }

  bool read_source(std::string_view type, const Json& node) {
    if (type == "RangeVar") {
      add_relation(node, kSelect);
    } else if (type == "JoinExpr") {
      if (node["usingClause"] || node["isNatural"]) add_operators({"="});
    } else if (type == "CommonTableExpr") {
      with_names_.insert(node["ctename"].text());
    } else if (type == "RangeFunction") {
      if (!node["coldeflist"]) scalar_sources_.insert(name_of_source(node));
    } else if (type == "RangeTableSample") {
      uses_.add_table_sample();
    } else {
      return false;
    }
    return true;
  }

  bool read_write(std::string_view type, const Json& node) {
    if (const Access access = changes_of(type, node); access != 0) {
      uses_.obstruct(Reason::write, access == kRefresh ? "refreshes a view" : "changes rows");
      add_relation(node["relation"], access);
      if (access == kRefresh) fire_event_triggers();
    } else if (type == "LockingClause") {
      uses_.add_row_lock();
    } else if (type == "CallStmt") {
      uses_.obstruct(Reason::write, "calls a procedure");
      add_call(node["funccall"]);
    } else if (type == "IndexStmt") {
      uses_.obstruct(Reason::utility, "creates an index");
      uses_.effects.ddl = true;
      fire_event_triggers();
      note_name(relation_name(node["relation"]));
    } else if (type == "VacuumStmt") {
      uses_.obstruct(Reason::utility, "is VACUUM or ANALYZE");
      // Without a list it takes in the session's temporary tables.
      if (!node["rels"]) uses_.resolves_values = true;
    } else if (type == "VacuumRelation") {
      note_name(relation_name(node["relation"]));
    } else {
      return false;
    }
    if (uses_.kind == Kind::read) uses_.kind = Kind::write;
    return true;
  }

  // They are not followed: beside such a statement, asking home afterwards costs little.
  void fire_event_triggers() { uses_.effects.opaque = true; }

  static Access changes_of(std::string_view type, const Json& node) {
    if (type == "InsertStmt") return node["onConflictClause"] ? kInsert | kUpdate : kInsert;
    if (type == "UpdateStmt") return kUpdate;
    if (type == "DeleteStmt") return kDelete;
    if (type == "MergeStmt") return kRowChanges;
    return type == "RefreshMatViewStmt" ? kRefresh : 0;
  }

  bool read_utility(std::string_view type, const Json& node) {
    Effects& effects = uses_.effects;
    if (type == "VariableSetStmt") {
      read_set(node);
    } else if (type == "DoStmt") {
      read_block(node);
    } else if (type == "CopyStmt") {
      if (node["relation"]) add_relation(node["relation"], node["is_from"] ? kInsert : kSelect);
    } else if (type == "TruncateStmt") {
      for (const Json& item : node["relations"].items()) add_relation(item["RangeVar"], kTruncate);
    } else if (type == "DeclareCursorStmt") {
      if ((node["options"].as<int64_t>() & kWithHold) != 0) effects.changes_session_objects = true;
    } else if (type == "FetchStmt") {
      effects.reads_session = true;
    } else if (type == "ExecuteStmt") {
      uses_.give_up(Reason::session_state, "runs a statement that only this session has prepared");
      effects.reads_session = true;
    } else if (type == "DiscardStmt") {
      effects.sets_session = true;
      effects.changes_session_objects = true;
    } else if (is_one_of(type, {"PrepareStmt", "DeallocateStmt", "ListenStmt", "UnlistenStmt",
                                "ClosePortalStmt"})) {
      effects.changes_session_objects = true;
    } else if (type == "CreateTableAsStmt") {
      add_ddl();
    } else if (type == "TransactionStmt") {
      uses_.obstruct(Reason::utility, "controls the transaction");
    } else if (!is_one_of(type, {"VariableShowStmt", "NotifyStmt", "LockStmt", "ExplainStmt",
                                 "ConstraintsSetStmt", "CheckPointStmt"})) {
      return false;
    }
    uses_.obstruct(Reason::utility, "runs a utility command");
    uses_.kind = Kind::other;
    return true;
  }

  void read_set(const Json& node) {
    const std::string name = lowered(node["name"].text());
    if (node["is_local"] || name == "transaction" || name == "transaction snapshot") {
      uses_.effects.sets_local = true;
    } else {
      uses_.effects.sets_session = true;
    }
    if (is_custom_setting(name)) uses_.settings_written.push_back(name);
    uses_.obstruct(Reason::utility, "changes a setting");
  }

  void read_block(const Json& node) {
    uses_.obstruct(Reason::utility, "runs a DO block");
    std::string_view language = "plpgsql";
    std::string_view body;
    for (const Json& item : node["args"].items()) {
      const Json option = item["DefElem"];
      (option["defname"].text() == "as" ? body : language) = option["arg"]["String"]["sval"].text();
    }
    if (language == "plpgsql") {
      uses_.blocks.emplace_back(body);
    } else {
      read_other_language(body, uses_);
    }
  }

  void read_keyword_function(const Json& node) {
    const std::string_view which = node["op"].text();
    if (which.find("TIME") != std::string_view::npos || which.ends_with("DATE")) {
      uses_.reads_clock = true;
      clock_places_.insert(node["location"].as<int64_t>());
    }
    if (which.ends_with("SCHEMA")) uses_.resolves_values = true;
  }

  // Returns whether the catalog can say what the name means.
  bool is_shared(const Name& name) {
    if (name.schema.starts_with("pg_temp") || name.schema.starts_with("pg_toast_temp")) {
      uses_.add_temporary_name();
      uses_.kind = Kind::other;
      return false;
    }
    // Where the server cuts a long name depends on its encoding.
    if (name.name.size() > kMaxIdentifier - 4 && !std::ranges::all_of(name.name, is_ascii)) {
      uses_.give_up(Reason::unparsed, "has a name that is too long");
    }
    return !name.name.empty();
  }

  bool note_name(const Name& name) {
    if (name.schema.empty()) uses_.open_names.emplace_back(name.name);
    return is_shared(name);
  }

  static Name relation_name(const Json& node) {
    return {node["schemaname"].text(), node["relname"].text()};
  }

  void add_relation(const Json& node, Access access) {
    const Name name = relation_name(node);
    if (note_name(name)) uses_.relations.push_back({{std::string(name.name)}, access});
  }

  void add_type(const Json& node) {
    const Name name = name_of(node["names"]);
    if (note_name(name)) uses_.types.push_back({{std::string(name.name)}});
  }

  void add_operator(const Json& parts) {
    if (const Name name = name_of(parts); is_shared(name)) add_operators({name.name});
  }

  void add_operators(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) uses_.operators.push_back({std::string(name)});
  }

  void add_field(std::string_view field, Notation notation) {
    if (!field.empty()) uses_.calls.push_back({{std::string(field)}, 1, notation});
  }

  void add_call(const Json& node) {
    const Name name = name_of(node["funcname"]);
    if (!is_shared(name)) return;
    const std::vector<Json> arguments = node["args"].items();
    Call& call = uses_.calls.emplace_back(Call{{std::string(name.name)}, arguments.size()});
    if (arguments.empty()) {
      if (is_clock_function(name.name)) clock_places_.insert(node["location"].as<int64_t>());
      return;
    }
    call.first_argument = string_constant(arguments[0]);
    if (arguments.size() < 3) return;
    if (const Json flag = arguments[2]["A_Const"]["boolval"]) {
      call.is_local = flag["boolval"].as<bool>();
    }
  }

  Uses& uses_;
  Variables variables_;
  size_t first_relation_;
  std::set<std::string_view> source_names_;
  std::set<std::string_view> with_names_;
  std::set<std::string_view> scalar_sources_;
  std::set<std::pair<std::string_view, std::string_view>> fields_;
  std::set<int64_t> clock_places_;
};

void read_text(std::string_view text, Variables variables, Uses& uses) {
  const auto fail = [&](std::string_view words) {
    uses.give_up(Reason::unparsed, words);
    uses.kind = Kind::other;
    guess_at_sql(text, uses);
  };
  if (!fits_parser(text)) return fail("is too long or too unusual to analyse");
  const std::optional<Parsed> parsed = is_readable(text, true) ? parse_to_json(text) : std::nullopt;
  if (!parsed) return fail("does not parse with the grammar of PostgreSQL 15");

  simdjson::dom::parser parser;
  if (parser.allocate(parsed->json.size(), kMaxJsonDepth) != simdjson::SUCCESS) {
    return fail("is too long to analyse");
  }
  const Json tree(parser.parse(parsed->json));
  if (!tree) return fail("is nested too deeply to analyse");
  TreeReader(uses, variables).read(tree, parsed->text);
}

}  // namespace

void read_sql(std::string_view text, Uses& uses) {
  read_text(text, Variables::rows, uses);
}

void read_sql_body(std::string_view body, Uses& uses) {
  doubt_backslashes(body, uses);
  read_text(body, Variables::any_type, uses);
}

}  // namespace pgfan::sql
