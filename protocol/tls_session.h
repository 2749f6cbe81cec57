#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "protocol/buffer.h"
#include "protocol/tls_context.h"

struct bio_method_st;

namespace pgfan::protocol {

// One TLS connection as a filter that touches no socket, so that many records can share a system
// call. It does not need its context to stay alive.
class TlsSession {
 public:
  enum class Status : uint8_t { open, closed, failed };
  struct Plain {
    std::string_view bytes;
    Status status;
  };

  // `first_bytes` are records that were read before it was known that they are TLS.
  static std::unique_ptr<TlsSession> accept(const TlsContext& context,
                                            std::string_view first_bytes = {});
  static std::unique_ptr<TlsSession> connect(const TlsContext& context, std::string host);

  explicit TlsSession(const TlsContext& context);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // Advances the handshake and decrypts every whole record. `room` must exceed `records` by the
  // size of one record.
  Plain open(std::string_view records, std::span<char> room);
  // Needs an established session, nothing unsent, and room for the records' overhead. Empty on
  // failure.
  std::string_view seal(std::string_view plain, std::span<char> room);
  // Adds the closing alert to unsent(), once.
  void close();
  // Records that must be sent before any sealed later.
  Buffer& unsent() { return unsent_; }

  [[nodiscard]] bool is_established() const { return established_; }
  // Empty unless it has failed.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] bool agreed_on_alpn() const;
  // The channel-binding hash of the peer's certificate, or empty.
  [[nodiscard]] std::string peer_end_point() const;

 private:
  static const bio_method_st* transport();
  static int check_certificate(int trusted, X509_STORE_CTX* chain);
  Status status_after(int result);

  std::unique_ptr<SSL, void (*)(SSL*)> session_;
  std::string host_;
  std::string failure_;
  Buffer first_bytes_;
  Buffer unsent_;
  // What OpenSSL reads from during open(), and writes to during seal().
  std::string_view incoming_;
  std::span<char> outgoing_;
  bool established_ = false;
};

}  // namespace pgfan::protocol
