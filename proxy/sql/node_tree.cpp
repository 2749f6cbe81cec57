// Reads {TYPE :field value ...}, where a value is a word, a node or a (list). Reading this in place
// of pg_get_viewdef() takes no lock, gives oids where that gives names, and needs no grammar.
#include <charconv>

#include "proxy/sql/lexer.h"
#include "proxy/sql/uses.h"

namespace pgfan::sql {
namespace {

constexpr size_t kMaxDepth = 4096;
constexpr size_t kLengthWord = 4;
constexpr Oid kBoolean = 16;
// SQLValueFunctionOp: the clock's come first.
constexpr Oid kLastClockFunction = 8;
constexpr Oid kCurrentSchema = 14;

// What the node above needs to know of a value.
struct Value {
  // A word, or the type of a node.
  std::string_view word = {};
  // Of a list.
  std::vector<Value> items = {};
  // Of a constant: its type and bytes. Of a range table entry: its relation.
  Oid oid = 0;
  std::string bytes = {};

  [[nodiscard]] Oid number() const {
    Oid result = 0;
    std::from_chars(word.data(), word.data() + word.size(), result);
    return result;
  }
  // Of a constant of type text, varchar, bpchar or name.
  [[nodiscard]] std::string_view text() const {
    if (oid == 19) return bytes.c_str();
    const bool is_text = oid == 25 || oid == 1042 || oid == 1043;
    return is_text && bytes.size() >= kLengthWord ? std::string_view(bytes).substr(kLengthWord)
                                                  : "";
  }
};

struct Node {
  std::string_view type;
  std::vector<std::pair<std::string_view, Value>> fields = {};
  std::string bytes = {};

  const Value& operator[](std::string_view name) const {
    static const Value absent;
    for (const auto& [field, value] : fields) {
      if (field == name) return value;
    }
    return absent;
  }
};

// Nodes that do nothing but hold others, or whose functions are found through their fields.
bool is_plain(std::string_view type) {
  return is_one_of(type, {"VAR",
                          "TARGETENTRY",
                          "ALIAS",
                          "OPEXPR",
                          "RANGETBLREF",
                          "BOOLEXPR",
                          "FROMEXPR",
                          "JOINEXPR",
                          "ARRAYCOERCEEXPR",
                          "ARRAYEXPR",
                          "BOOLEANTEST",
                          "CASEEXPR",
                          "CASETESTEXPR",
                          "CASEWHEN",
                          "CASE",
                          "WHEN",
                          "ARRAY",
                          "ROW",
                          "ROWCOMPARE",
                          "COALESCE",
                          "MINMAX",
                          "COALESCEEXPR",
                          "COERCETODOMAINVALUE",
                          "COLLATE",
                          "COLLATEEXPR",
                          "COMMONTABLEEXPR",
                          "CONVERTROWTYPEEXPR",
                          "CTECYCLECLAUSE",
                          "CTESEARCHCLAUSE",
                          "DISTINCTEXPR",
                          "FIELDSELECT",
                          "FIELDSTORE",
                          "GROUPINGFUNC",
                          "GROUPINGSET",
                          "INFERENCEELEM",
                          "JSONBEHAVIOR",
                          "JSONCONSTRUCTOREXPR",
                          "JSONEXPR",
                          "JSONFORMAT",
                          "JSONISPREDICATE",
                          "JSONTABLEPATH",
                          "JSONTABLEPATHSCAN",
                          "JSONTABLESIBLINGJOIN",
                          "JSONVALUEEXPR",
                          "MERGEACTION",
                          "MERGESUPPORTFUNC",
                          "MINMAXEXPR",
                          "NAMEDARGEXPR",
                          "NULLIFEXPR",
                          "NULLTEST",
                          "ONCONFLICTEXPR",
                          "PARAM",
                          "RANGETBLFUNCTION",
                          "ROWCOMPAREEXPR",
                          "ROWEXPR",
                          "RTEPERMISSIONINFO",
                          "SCALARARRAYOPEXPR",
                          "SETOPERATIONSTMT",
                          "SETTODEFAULT",
                          "SORTGROUPCLAUSE",
                          "SUBLINK",
                          "SUBSCRIPTINGREF",
                          "TABLEFUNC",
                          "WINDOWCLAUSE",
                          "XMLEXPR"});
}

class NodeReader {
 public:
  NodeReader(std::string_view tree, Uses& uses) : rest_(tree), uses_(uses) {}

  void read() {
    for (advance(); !token_.empty();) read_value(0);
  }

 private:
  void advance() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n\t"), rest_.size()));
    size_t size = 0;
    while (size < rest_.size() &&
           std::string_view(" \n\t(){}").find(rest_[size]) == std::string::npos) {
      size += rest_[size] == '\\' ? 2 : 1;
    }
    token_ = rest_.substr(0, std::max<size_t>(size, 1));
    rest_.remove_prefix(token_.size());
  }

  std::string_view take() {
    const std::string_view token = token_;
    advance();
    return token;
  }

  // Whether more comes before `closer`, which it takes.
  bool before(std::string_view closer) {
    if (token_.empty()) uses_.give_up(Reason::unparsed, "is too large to analyse");
    if (!token_.empty() && token_ != closer) return true;
    advance();
    return false;
  }

  Value read_value(size_t depth) {
    if (depth > kMaxDepth) rest_ = token_ = {};
    const std::string_view first = take();
    if (first == "{") return read_node(depth);
    Value value{.word = first};
    if (first == "(") {
      while (before(")")) value.items.push_back(read_value(depth + 1));
    }
    return value;
  }

  Value read_node(size_t depth) {
    Node node{take()};
    while (before("}")) {
      if (token_ == "[") {
        advance();
        while (before("]")) node.bytes += read_byte();
      } else if (token_.starts_with(':')) {
        const std::string_view field = take().substr(1);
        // An empty array has no value at all.
        if (token_ != "}") node.fields.emplace_back(field, read_value(depth + 1));
      } else {
        read_value(depth + 1);
      }
    }
    read_fields(node);
    return interpret(node);
  }

  char read_byte() {
    const std::string_view digits = take();
    int byte = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), byte);
    return static_cast<char>(byte);
  }

  void read_fields(const Node& node) {
    const auto add_operator = [this](const Value& value) {
      if (!is_builtin(value.number())) uses_.operators.push_back({.oid = value.number()});
    };
    for (const auto& [field, value] : node.fields) {
      if (is_one_of(field, {"opno", "eqop", "sortop", "cycle_mark_neop"})) add_operator(value);
      if (field == "opnos") std::ranges::for_each(value.items, add_operator);
      if (is_one_of(field, {"consttype", "resulttype", "row_typeid", "array_typeid"})) {
        add_type(value, TypeRole::held);
      }
      if (field == "coltypes" && node.type == "TABLEFUNC") {
        for (const Value& item : value.items) add_type(item, TypeRole::named);
      }
      if (field == "funccoltypes") {
        for (const Value& item : value.items) add_type(item, TypeRole::named);
      }
    }
  }

  Value interpret(Node& node) {
    const std::string_view type = node.type;
    if (type == "CONST") {
      Value constant{.oid = node["consttype"].number(), .bytes = std::move(node.bytes)};
      if (names_clock(constant.text())) uses_.has_clock_literal = true;
      return constant;
    }
    if (type == "RELABELTYPE") return node["arg"];
    if (type == "RANGETBLENTRY" || type == "RTE") return read_range_entry(node);
    if (type == "FUNCEXPR") {
      add_call(node["funcid"], node["args"]);
    } else if (type == "AGGREF") {
      add_call(node["aggfnoid"], {});
    } else if (type == "WINDOWFUNC") {
      add_call(node["winfnoid"], {});
    } else if (type == "QUERY") {
      read_query(node);
    } else if (type == "COERCETODOMAIN" || type == "COERCEVIAIO") {
      add_type(node["resulttype"], TypeRole::named);
    } else if (type == "JSONRETURNING") {
      add_type(node["typid"], TypeRole::named);
    } else if (type == "SQLVALUEFUNCTION") {
      if (node["op"].number() <= kLastClockFunction) uses_.reads_clock = true;
      if (node["op"].number() == kCurrentSchema) uses_.resolves_values = true;
    } else if (type == "TABLESAMPLECLAUSE") {
      uses_.add_table_sample();
    } else if (type == "ROWMARKCLAUSE") {
      uses_.add_row_lock();
    } else if (is_one_of(type, {"NEXTVALUEEXPR", "NOTIFY", "NOTIFYSTMT"})) {
      uses_.obstruct(Reason::write, "writes");
    } else if (!is_plain(type)) {
      uses_.add_unknown_syntax();
    }
    return {};
  }

  Value read_range_entry(const Node& node) {
    const Oid relation = node["relid"].number();
    if (relation != 0) uses_.relations.push_back({{.oid = relation}});
    return {.oid = relation};
  }

  void read_query(const Node& node) {
    const size_t target = node["resultRelation"].number();
    const std::vector<Value>& range_table = node["rtable"].items;
    if (target == 0 || target > range_table.size()) return;
    uses_.obstruct(Reason::write, "changes rows");
    uses_.relations.push_back({{.oid = range_table[target - 1].oid}, kRowChanges});
  }

  void add_type(const Value& type, TypeRole role) {
    if (type.number() != 0) uses_.types.push_back({{.oid = type.number()}, role});
  }

  void add_call(const Value& function, const Value& arguments) {
    const std::vector<Value>& items = arguments.items;
    Call& call = uses_.calls.emplace_back(Call{{.oid = function.number()}, items.size()});
    if (!items.empty()) call.first_argument = items[0].text();
    if (items.size() > 2 && items[2].oid == kBoolean && !items[2].bytes.empty()) {
      call.is_local = items[2].bytes.find_first_not_of('\0') != std::string::npos;
    }
  }

  std::string_view rest_;
  std::string_view token_;
  Uses& uses_;
};

}  // namespace

void read_node_tree(std::string_view tree, Uses& uses) {
  NodeReader(tree, uses).read();
}

}  // namespace pgfan::sql
