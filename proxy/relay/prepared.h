#pragma once

#include "proxy/relay/aliases.h"
#include "proxy/relay/context.h"
#include "proxy/relay/inbox.h"
#include "proxy/relay/restorer.h"
#include "proxy/relay/unnamed.h"

namespace pgfan::relay {

// Carries out a client's requests about prepared statements on whichever backend is its home.
//
// A named statement lives on home under its own name, or, if it is to follow the client, under a
// name that clients share. Changes are assumed to succeed and undone if they do not. That is exact
// up to the next Sync, because an error skips everything that relied on them; past a Sync, a
// request waits for the outcome. A method that returns false is waiting, and has sent nothing of
// the client's.
class PreparedStatements {
 public:
  PreparedStatements(Context& context, Outbox& outbox) : restorer(outbox), context_(context) {}

  // Null if there is none, or pgfan cannot know its text. The empty name is the unnamed statement.
  [[nodiscard]] const StatementPtr& find(std::string_view name) const {
    return name.empty() ? unnamed.assumed() : named.find(name);
  }

  // `statement` is null if the message could not be read.
  bool parse(pool::Backend& home, const Message& message, std::string_view name,
             StatementPtr statement);
  bool close(pool::Conversation& home, const Message& message, std::string_view name);
  // Puts the statement on home if need be, and changes `name` to what it is called there.
  // `doomed`: home's transaction has failed, and the reply will not depend on the statement's text.
  bool locate(pool::Backend& home, std::string_view& name, bool doomed);
  // For statements that home did not parse as the client sent them.
  void define(std::string_view name, StatementPtr statement);
  // Has home look up the names in all statements again, as a helper does.
  void look_up_again(pool::Conversation& home);
  // Must be true before Aliases::expose.
  bool may_expose(pool::Conversation& home, const Statement& statement) const;

  void on_drained() {
    restorer.on_drained();
    aliases.on_drained();
  }

  NamedStatements named;
  UnnamedStatement unnamed;
  Aliases aliases{named};
  Restorer restorer;

 private:
  bool is_settled(pool::Conversation& home) const;
  void begin_change(const pool::Conversation& home);
  void add(pool::Backend& home, const Message& message, std::string_view name,
           const StatementPtr& statement);
  bool locate_unnamed(pool::Conversation& home, bool doomed);
  void restore(pool::Backend& home, const StatementPtr& statement);
  void give_key(Statement& statement);

  Context& context_;
  uint64_t keys_ = 0;
  // Of the named statements: the segment of the last change, and how many are unanswered.
  uint64_t changed_in_ = 0;
  int changes_ = 0;
};

}  // namespace pgfan::relay
