#include "proxy/sql/scan.h"

#include <cstring>

#include "proxy/sql/lead.h"
#include "proxy/sql/lexer.h"
#include "proxy/sql/literals.h"

namespace pgfan::sql {
namespace {

// Memory beyond this is given back once a smaller text comes.
constexpr size_t kMemoryKept = size_t{1} << 20U;
constexpr size_t kMaxSettingsNamed = 1024;
// Tokens up to this long are copied as one block, so the shape buffer has that much to spare.
constexpr size_t kCopyBlock = 16;

// What a pair of brackets holds, as far as it matters to the shape.
enum class Group : uint8_t {
  plain,
  list,           // IN (...), ARRAY[...]
  first_row,      // VALUES (...)
  later_row,      // , (...)
  setting_read,   // current_setting(...)
  setting_write,  // set_config(...)
  verbatim,       // pg_sleep(...), and functions that run their argument as SQL
};

// What the statement's first word means for its constants.
enum class Mode : uint8_t { ordinary, set_name, set_value, code_block };

// The last element of a list that was kept, and where the comma after it stands in the shape.
struct Cut {
  std::string_view kept;
  char* comma = nullptr;
};

struct Bracket {
  char closer;
  Group group;
  char* start;
  Cut cut;
};

// Whether a shaped element is a constant or a parameter, or a row of them: nothing with a name.
bool is_nameless(std::string_view element) {
  Lexer lexer(element);
  Token token = lexer.next();
  const bool row = token.is('(');
  do {
    if (row) token = lexer.next();
    // The grammar folds a minus into the number; it calls no operator.
    if (token.is('-') && lexer.peek().kind == TokenKind::number) token = lexer.next();
    if (token.kind != TokenKind::number && token.kind != TokenKind::string &&
        token.kind != TokenKind::parameter && !token.is_any({"null", "true", "false", "default"})) {
      return false;
    }
    token = lexer.next();
  } while (row && token.is(','));
  return row ? token.is(')') && lexer.next().is_last() : token.is_last();
}

bool differ_only_in_parameters(std::string_view left, std::string_view right) {
  Lexer lefts(left);
  Lexer rights(right);
  while (true) {
    const Token a = lefts.next();
    const Token b = rights.next();
    if (a.kind != b.kind || (a.kind != TokenKind::parameter && a.text != b.text)) return false;
    if (a.is_last()) return true;
    // "< =" is not "<=".
    if (a.kind == TokenKind::symbol && a.spaced != b.spaced && a.text.data() > left.data() + 1) {
      return false;
    }
  }
}

bool is_redundant(std::string_view element, std::string_view kept) {
  // A cap on the comparison keeps nested lists linear.
  constexpr size_t kMaxCompared = 4096;
  if (is_nameless(element)) return true;
  return !element.empty() && element.size() <= kMaxCompared && kept.size() <= kMaxCompared &&
         differ_only_in_parameters(element, kept);
}

std::string_view bare(const Token& name) {
  return name.kind == TokenKind::word ? name.text : name.text.substr(1, name.text.size() - 2);
}

bool starts_folded(std::string_view text, std::string_view lower_case) {
  return equals_folded(text.substr(0, lower_case.size()), lower_case);
}

Group arguments_of(std::string_view function) {
  if (function.size() < std::string_view("ts_stat").size()) return Group::plain;
  if (equals_folded(function, "current_setting")) return Group::setting_read;
  if (equals_folded(function, "set_config")) return Group::setting_write;
  const bool verbatim = starts_folded(function, "pg_sleep") ||
                        starts_folded(function, "query_to_xml") ||
                        starts_folded(function, "crosstab") || equals_folded(function, "ts_stat");
  return verbatim ? Group::verbatim : Group::plain;
}

}  // namespace

struct Scanner::Memory {
  std::vector<Scanned> statements;
  std::vector<Bracket> brackets;
  std::string scratch;
  // Not a vector, which would touch pages that a short shape of a long text never needs.
  std::unique_ptr<char[]> shapes;  // NOLINT(*-avoid-c-arrays)
  size_t capacity = 0;

  void prepare(size_t text_size) {
    // At worst one byte becomes three: a name that is replaced by a space and two quotes.
    const size_t needed = (3 * text_size) + kCopyBlock;
    if (capacity > kMemoryKept && needed <= kMemoryKept) *this = Memory();
    if (needed > capacity) {
      capacity = std::max<size_t>(needed, 4096);
      shapes = std::make_unique_for_overwrite<char[]>(capacity);  // NOLINT(*-avoid-c-arrays)
    }
    statements.clear();
    brackets.clear();
  }
};

// One scan. Methods that return a bool give false when unsure.
class Scanner::Pass {
 public:
  Pass(Memory& memory, std::string_view text, Dialect dialect)
      : memory_(memory),
        lexer_(text, dialect),
        text_end_(text.data() + text.size()),
        out_(memory.shapes.get()),
        standard_strings_(dialect.standard_strings) {}

  bool run() {
    while (true) {
      const Token first = lexer_.next();
      if (first.is_last()) return first.kind == TokenKind::end;
      if (first.is(';')) continue;
      if (memory_.statements.size() == kMaxStatements || !scan_statement(first)) return false;
    }
  }

 private:
  bool scan_statement(Token token) {
    statement_ = &memory_.statements.emplace_back();
    read_lead(token, lexer_, *statement_);
    mode_ = Mode::ordinary;
    if (token.is("set")) mode_ = Mode::set_name;
    if (token.is("do")) mode_ = Mode::code_block;
    previous_ = {};
    rows_ = {};
    const char* const text = token.text.data();
    const char* const shape = out_;
    token.spaced = false;
    while (token.kind != TokenKind::end && !(token.is(';') && memory_.brackets.empty())) {
      *out_ = ' ';
      out_ += token.spaced ? 1 : 0;
      if (!take(token)) return false;
      after_dot_ = previous_.is('.');
      previous_ = token;
      token = lexer_.next();
    }
    statement_->text = {text, previous_.end()};
    statement_->shape = {shape, static_cast<size_t>(out_ - shape)};
    return memory_.brackets.empty();
  }

  bool take(const Token& token) {
    switch (token.kind) {
      case TokenKind::word:
      case TokenKind::quoted_word:
        return take_name(token);
      case TokenKind::symbol:
        return take_symbol(token);
      case TokenKind::string:
        return take_string(token);
      case TokenKind::number:
        put_constant(group() == Group::verbatim ? token.text : "1");
        return true;
      case TokenKind::parameter:
        statement_->marks.parameters = true;
        copy(token.text);
        return true;
      default:
        return false;
    }
  }

  bool take_name(const Token& token) {
    if (token.text.size() >= std::string_view("current_query").size()) mark_name(bare(token));
    // The semicolons of such a body do not end the statement.
    if (token.is("atomic") && previous_.is("begin")) return false;
    // It changes how the constant before it is read.
    if (token.is("uescape")) return false;
    // The grammar warns of GLOBAL TEMPORARY.
    if (previous_.is("global") && starts_folded(token.text, "temp")) {
      statement_->marks.needs_whole_query = true;
    }
    if (mode_ == Mode::set_value) {
      put_constant("''");
      return true;
    }
    if (mode_ == Mode::set_name && token.is("to") && !previous_.is('.')) mode_ = Mode::set_value;
    copy(token.text);
    return true;
  }

  void mark_name(std::string_view name) {
    if (name.size() > kMaxIdentifier || shows_message(name)) {
      statement_->marks.needs_whole_query = true;
    }
    if (starts_folded(name, "pg_prepared_statement")) statement_->marks.lists_prepared = true;
  }

  bool take_string(const Token& token) {
    const char prefix = to_lower(token.text[0]);
    // Such an escape draws a warning or an error, depending on yet other settings.
    if (!standard_strings_ && prefix != 'e' && prefix != '$' &&
        token.text.find('\\') != std::string_view::npos) {
      return false;
    }
    const std::string_view value = token.value(memory_.scratch);
    Marks& marks = statement_->marks;
    if (!marks.clock_literal && names_clock(value)) marks.clock_literal = true;
    if (!marks.date_literal) marks.date_literal = marks.clock_literal || could_be_date(value);
    // Whether the lexer accepts these depends on the server's encoding and backslash_quote.
    if ((prefix == 'e' || prefix == 'u') && (value.find(kForeignByte) != std::string::npos ||
                                             token.text.find("\\'") != std::string::npos)) {
      marks.needs_whole_query = true;
    }

    const bool names_setting = group() == Group::setting_read || group() == Group::setting_write;
    if (mode_ == Mode::code_block || group() == Group::verbatim) {
      mark_code(value);
      put_constant(token.text);
    } else if (names_setting && previous_.is('(') && is_setting_name(value) && prefix != 'b' &&
               prefix != 'x') {
      if (group() == Group::setting_write && is_custom_setting(value)) {
        statement_->settings_named.push_back(lowered(value));
      }
      *out_++ = '\'';
      out_ = std::ranges::copy(value, out_).out;
      *out_++ = '\'';
    } else {
      put_constant("''");
    }
    return statement_->settings_named.size() <= kMaxSettingsNamed;
  }

  void mark_code(std::string_view code) {
    while (!code.empty()) {
      if (const std::string_view word = take_word(code); word.size() <= kMaxIdentifier) {
        mark_name(word);
      }
    }
  }

  bool take_symbol(const Token& token) {
    switch (token.text[0]) {
      case '(':
      case '[':
        return open(token.text[0]);
      case ')':
      case ']':
        return close(token.text[0]);
      case ',':
        if (group() == Group::list) end_element(memory_.brackets.back());
        break;
      case '=':
        if (mode_ == Mode::set_name) mode_ = Mode::set_value;
        break;
      default:
        break;
    }
    copy(token.text);
    return true;
  }

  bool open(char opener) {
    Bracket bracket{opener == '(' ? ')' : ']', group_opened_by(opener), out_, {}};
    if (bracket.group == Group::later_row) bracket.cut = rows_;
    rows_ = {};
    memory_.brackets.push_back(bracket);
    *out_++ = opener;
    return memory_.brackets.size() <= kMaxNesting;
  }

  [[nodiscard]] Group group_opened_by(char opener) const {
    if (previous_.is(',') && opener == '(' && rows_.comma != nullptr && out_ - rows_.comma <= 3) {
      return Group::later_row;
    }
    if (!previous_.is_name()) return Group::plain;
    if (opener == '[') return previous_.is("array") && !after_dot_ ? Group::list : Group::plain;
    // Directly inside a list, the commas are the list's to cut at.
    if (!after_dot_ && previous_.is("values")) {
      return group() == Group::list ? Group::plain : Group::first_row;
    }
    if (!after_dot_ && previous_.is("in")) {
      // The commas of a subquery do not part elements.
      const Token first = lexer_.peek();
      return first.is_any({"select", "with", "values", "table"}) ? Group::plain : Group::list;
    }
    return arguments_of(bare(previous_));
  }

  bool close(char closer) {
    if (memory_.brackets.empty() || memory_.brackets.back().closer != closer) return false;
    Bracket& bracket = memory_.brackets.back();
    if (bracket.group == Group::list) end_element(bracket);
    *out_++ = closer;
    rows_ = {};
    if (bracket.group == Group::first_row || bracket.group == Group::later_row) {
      cut_or_keep({bracket.start, out_}, bracket.cut);
      rows_ = bracket.cut;
    }
    memory_.brackets.pop_back();
    return true;
  }

  void end_element(Bracket& list) {
    cut_or_keep({(list.cut.comma != nullptr ? list.cut.comma : list.start) + 1, out_}, list.cut);
  }

  void cut_or_keep(std::string_view element, Cut& cut) {
    if (cut.comma != nullptr && is_redundant(element, cut.kept)) {
      out_ = cut.comma;
    } else {
      cut = {element, out_};
    }
  }

  [[nodiscard]] Group group() const {
    return memory_.brackets.empty() ? Group::plain : memory_.brackets.back().group;
  }

  // `token` is part of the text.
  void copy(std::string_view token) {
    if (token.size() <= kCopyBlock && static_cast<size_t>(text_end_ - token.data()) >= kCopyBlock) {
      std::memcpy(out_, token.data(), kCopyBlock);
    } else {
      std::memcpy(out_, token.data(), token.size());
    }
    out_ += token.size();
  }

  void put_constant(std::string_view constant) {
    // Left joined to what stands before, it could become part of another token.
    if (previous_.kind != TokenKind::end &&
        (is_word_byte(out_[-1]) || out_[-1] == '\'' || out_[-1] == '&' || out_[-1] == '.')) {
      *out_++ = ' ';
    }
    out_ = std::ranges::copy(constant, out_).out;
  }

  Memory& memory_;
  Lexer lexer_;
  const char* text_end_;
  char* out_;
  bool standard_strings_;
  Scanned* statement_ = nullptr;
  Mode mode_ = Mode::ordinary;
  Token previous_;
  // Whether previous_ follows a dot, and so is no keyword.
  bool after_dot_ = false;
  // Set while the last bracket closed was a row of VALUES.
  Cut rows_;
};

Scanner::Scanner() : memory_(std::make_unique<Memory>()) {}
Scanner::~Scanner() = default;

const std::vector<Scanned>* Scanner::scan(std::string_view text, Dialect dialect) {
  if (text.size() > kMaxText || !is_readable(text, dialect.utf8)) return nullptr;
  memory_->prepare(text.size());
  return Pass(*memory_, text, dialect).run() ? &memory_->statements : nullptr;
}

}  // namespace pgfan::sql
