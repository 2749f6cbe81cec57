#include "proxy/sql/rows.h"

#include "proxy/sql/lexer.h"

namespace pgfan::sql {

std::vector<std::string> FunctionRow::settings() const {
  std::vector<std::string> names;
  for (size_t i = 1; i < entry.words.size(); ++i) {
    names.push_back(lowered(entry.words[i].substr(0, entry.words[i].find('='))));
  }
  return names;
}

bool RuleRow::applies_to(Access access) const {
  // pg_rewrite.ev_type
  switch (entry.trait(0)) {
    case '2':
      return (access & kUpdate) != 0;
    case '3':
      return (access & kInsert) != 0;
    case '4':
      return (access & kDelete) != 0;
    default:
      return true;
  }
}

bool PolicyRow::applies_to(Access access) const {
  // pg_policy.polcmd. A write may always read as well.
  switch (entry.trait(0)) {
    case 'w':
      return (access & (kUpdate | kLock)) != 0;
    case 'a':
      return (access & kInsert) != 0;
    case 'd':
      return (access & kDelete) != 0;
    default:
      return true;
  }
}

Access TriggerRow::events() const {
  // The bits of pg_trigger.tgtype.
  const auto on = [this](unsigned bit, Access access) {
    return (entry.number(0) & (1U << bit)) != 0 ? access : 0;
  };
  return on(2, kInsert) | on(3, kDelete) | on(4, kUpdate) | on(5, kTruncate);
}

}  // namespace pgfan::sql
