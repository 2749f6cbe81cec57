#include "protocol/tls_session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <new>

#include "protocol/socket.h"

namespace pgfan::protocol {
namespace {

// A peer that provokes alerts and reads none is cut off here.
constexpr size_t kMaxUnsent = size_t{1} << 20U;

}  // namespace

const BIO_METHOD* TlsSession::transport() {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "pgfan");
    BIO_meth_set_read_ex(method, [](BIO* bio, char* into, size_t room, size_t* count) {
      std::string_view& incoming = static_cast<TlsSession*>(BIO_get_data(bio))->incoming_;
      *count = incoming.copy(into, room);
      incoming.remove_prefix(*count);
      BIO_clear_retry_flags(bio);
      if (*count == 0) BIO_set_retry_read(bio);
      return *count == 0 ? 0 : 1;
    });
    BIO_meth_set_write_ex(method, [](BIO* bio, const char* bytes, size_t size, size_t* count) {
      auto& session = *static_cast<TlsSession*>(BIO_get_data(bio));
      if (session.outgoing_.data() == nullptr) {
        if (session.unsent_.size() > kMaxUnsent) return 0;
        session.unsent_.append({bytes, size});
      } else {
        if (size > session.outgoing_.size()) return 0;
        std::memcpy(session.outgoing_.data(), bytes, size);
        session.outgoing_ = session.outgoing_.subspan(size);
      }
      *count = size;
      return 1;
    });
    BIO_meth_set_ctrl(
        method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  return kMethod;
}

TlsSession::TlsSession(const TlsContext& context)
    : session_(SSL_new(context.context_.get()), SSL_free) {
  BIO* bio = session_ ? BIO_new(transport()) : nullptr;
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(session_.get(), bio, bio);
  SSL_set_app_data(session_.get(), this);
}

TlsSession::~TlsSession() = default;

std::unique_ptr<TlsSession> TlsSession::accept(const TlsContext& context,
                                               std::string_view first_bytes) {
  auto tls = std::make_unique<TlsSession>(context);
  SSL_set_accept_state(tls->session_.get());
  tls->first_bytes_.append(first_bytes);
  return tls;
}

std::unique_ptr<TlsSession> TlsSession::connect(const TlsContext& context, std::string host) {
  auto tls = std::make_unique<TlsSession>(context);
  SSL* session = tls->session_.get();
  SSL_set_connect_state(session);
  if (context.send_host_name_ && !host.empty() && !Address::numeric(host, 0)) {
    SSL_set_tlsext_host_name(session, host.data());
  }
  if (context.check_host_name_) SSL_set_verify(session, SSL_VERIFY_PEER, check_certificate);
  tls->host_ = std::move(host);
  return tls;
}

// Unlike SSL_set1_host, and like libpq, also finds an address that is written as a name.
int TlsSession::check_certificate(int trusted, X509_STORE_CTX* chain) {
  if (trusted != 1 || X509_STORE_CTX_get_error_depth(chain) != 0) return trusted;
  const auto* session =
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
  const std::string& host = static_cast<TlsSession*>(SSL_get_app_data(session))->host_;
  X509* certificate = X509_STORE_CTX_get_current_cert(chain);
  if (X509_check_ip_asc(certificate, host.c_str(), 0) == 1 ||
      X509_check_host(certificate, host.c_str(), host.size(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS,
                      nullptr) == 1) {
    return 1;
  }
  X509_STORE_CTX_set_error(chain, X509_V_ERR_HOSTNAME_MISMATCH);
  return 0;
}

TlsSession::Plain TlsSession::open(std::string_view records, std::span<char> room) {
  const Buffer first_bytes = std::move(first_bytes_);
  incoming_ = first_bytes.empty() ? records : first_bytes.view();
  // Errors that others left on this thread would be taken for ours. Looking is cheaper than
  // clearing.
  if (ERR_peek_error() != 0) ERR_clear_error();
  SSL* session = session_.get();
  size_t size = 0;
  Status status = Status::open;
  do {
    size_t count = 0;
    const int result = SSL_read_ex(session, room.data() + size, room.size() - size, &count);
    if (result != 1) {
      status = status_after(result);
      break;
    }
    size += count;
  } while (!incoming_.empty() || SSL_has_pending(session) == 1);
  incoming_ = {};
  established_ = status != Status::failed && (established_ || SSL_is_init_finished(session) == 1);
  return {.bytes = {room.data(), size}, .status = status};
}

std::string_view TlsSession::seal(std::string_view plain, std::span<char> room) {
  outgoing_ = room;
  size_t count = 0;
  const int result = SSL_write_ex(session_.get(), plain.data(), plain.size(), &count);
  const size_t size = room.size() - outgoing_.size();
  outgoing_ = {};
  if (result == 1) return {room.data(), size};
  failure_ = "TLS error: " + take_openssl_error();
  established_ = false;
  return {};
}

void TlsSession::close() {
  if (!established_ || (SSL_get_shutdown(session_.get()) & SSL_SENT_SHUTDOWN) != 0) return;
  if (SSL_shutdown(session_.get()) < 0) ERR_clear_error();
}

TlsSession::Status TlsSession::status_after(int result) {
  const int error = SSL_get_error(session_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return Status::open;
  if (error == SSL_ERROR_ZERO_RETURN) return Status::closed;
  const bool distrusted = ERR_GET_REASON(ERR_peek_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
  failure_ = "TLS error: " + take_openssl_error();
  if (distrusted) {
    failure_.append(": ").append(
        X509_verify_cert_error_string(SSL_get_verify_result(session_.get())));
  }
  return Status::failed;
}

bool TlsSession::agreed_on_alpn() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(session_.get(), &name, &size);
  return size > 0;
}

std::string TlsSession::peer_end_point() const {
  return end_point_of(SSL_get0_peer_certificate(session_.get()));
}

}  // namespace pgfan::protocol
