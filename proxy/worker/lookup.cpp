#include "proxy/worker/lookup.h"

namespace pgfan::worker {

Lookup::Lookup(protocol::Loop& loop, pool::Pool& pool, pool::Depot& depot,
               const pool::Upstream& upstream, protocol::Command command, Duration deadline,
               login::LookupReply reply)
    : depot_(depot),
      command_(std::move(command)),
      reply_(std::move(reply)),
      result_(protocol::Error::fatal("08006", "the server did not answer")),
      timer_(loop, [this] { finish(); }) {
  const pool::Want want{.identity = pool.identity({{"user", upstream.user()},
                                                   {"database", upstream.database()},
                                                   {"client_encoding", "UTF8"},
                                                   {pool::Identity::kPrivate, "lookup"}}),
                        .credentials = upstream.credentials(),
                        .application_name = "pgfan login"};
  // With no password to check, only the server can say whether the role may still log in.
  const bool passwordless = upstream.credentials()->is_passwordless();
  ticket_ = depot.request(want, passwordless ? pool::Use::login : pool::Use::home, *this);
  timer_.start(deadline);
}

Lookup::~Lookup() {
  depot_.withdraw(*ticket_);
  if (connection_ != nullptr) depot_.give_back(*connection_, pool::Return::abort);
}

void Lookup::on_lent(pool::Connection& connection, pool::Use /*use*/) {
  connection_ = &connection;
  pool::Conversation& conversation = connection.backend.conversation;
  conversation.run(command_, pool::Route::hidden, [this](pool::Answer& answer) {
    if (answer.ok()) {
      result_ = std::move(answer.rows);
    } else {
      result_ = answer.error;
    }
  });
  conversation.sync(pool::Route::hidden);
  connection.flush();
}

void Lookup::on_refused(const protocol::Error& error, pool::Use /*use*/) {
  result_ = error;
  finish();
}

void Lookup::on_progress() {
  const pool::Conversation& conversation = connection_->backend.conversation;
  if (!conversation.drained() && !conversation.lost()) return;
  depot_.give_back(*std::exchange(connection_, nullptr), pool::Return::as_is);
  finish();
}

void Lookup::finish() {
  if (const login::LookupReply reply = std::exchange(reply_, nullptr)) reply(std::move(result_));
}

}  // namespace pgfan::worker
